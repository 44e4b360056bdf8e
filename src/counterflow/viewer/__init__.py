"""The local page for tracking by hand and eye."""
