"""Reading files and Hub data sets, finding their columns and labels, and tokenizing."""
