"""Assembler versions of the heaviest kernels, for the RP2040 and RP2350."""
