"""Opt-CWM (Stojanov et al., 2025): probe a next-frame predictor with a marker, and see where it lands."""
