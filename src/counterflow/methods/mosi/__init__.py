"""MoSI (Huang et al., 2021): learning motion from still images."""
