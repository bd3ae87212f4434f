"""Kernels for float32 tensors. They compute with integers, since a float is a heap object."""
