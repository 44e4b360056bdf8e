"""Motion models and their recipes. No method imports another."""
