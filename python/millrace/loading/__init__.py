"""Loaders: Millrace's samplers under a training loop in Python."""
