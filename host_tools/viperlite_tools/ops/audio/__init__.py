"""TFLM's Signal operators for integer audio features, and the layers that make a stream of them."""
