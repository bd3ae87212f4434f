"""The assembler twins of the kernels in kernels/signal that take most of the time."""
