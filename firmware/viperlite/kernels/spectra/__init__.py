"""Transforms inside a model, around the wide FFT of Edge Impulse's blocks."""
