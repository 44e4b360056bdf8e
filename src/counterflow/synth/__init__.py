"""Pseudo-motion: moving pictures with exact ground truth, made from photographs."""
