"""The HTML, CSS and JavaScript of the report and the notebook view."""
