"""Small modules that every layer shares."""
