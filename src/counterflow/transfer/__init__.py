"""Putting a learned representation to work on labels: linear probes, fine-tuning, and the classifiers they make."""
