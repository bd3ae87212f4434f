"""A spectrogram that a model computes itself: its layer, and that layer on a stream of PCM."""
