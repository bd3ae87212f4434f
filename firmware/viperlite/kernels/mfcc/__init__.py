"""TensorFlow's MFCC, around the wide FFT and the filter bank of Edge Impulse's blocks."""
