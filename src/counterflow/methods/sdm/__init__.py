"""SDM (Knobel, Zisserman and Asano, 2026): dominant and residual motion, on frozen image features."""
