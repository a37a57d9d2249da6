"""Measuring explanations by how well they teach a student, and learning ones that teach better (SMaT)."""
