"""The assembler twins of the kernels in kernels/audio that take most of the time."""
