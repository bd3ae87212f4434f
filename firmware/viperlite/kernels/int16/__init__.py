"""What 16x8 models need beyond the kernels that they share with int8 ones."""
