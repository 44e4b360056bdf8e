"""Tracking by hand and eye: points that are edited, tracks that follow in the background, and both kept on disk."""
