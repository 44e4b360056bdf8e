"""Frozen DINOv2 (Oquab et al., 2023): the baseline for transfer, which knows appearance and nothing of time."""
