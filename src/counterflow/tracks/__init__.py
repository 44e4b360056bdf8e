"""Results and their file formats."""
