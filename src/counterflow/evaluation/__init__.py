"""Benchmarks, protocols and scores."""
