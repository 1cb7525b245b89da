"""Clouds, mass functions, tensor contraction and geometry, in NumPy and Numba kernels. The batch axis is last."""
