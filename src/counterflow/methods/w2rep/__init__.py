"""W2Rep (Huang et al., 2026): image features that are trained by predicting across time."""
