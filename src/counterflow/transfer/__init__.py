"""Putting a learned representation to work on labels: probes, fine-tuning, and the classifiers they make."""
