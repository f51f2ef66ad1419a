"""All LLVM IR: a vector type for kernels, a few machine operations, and the 8-bit matrix product.

Nothing here checks bounds. Arrays are passed whole, never as addresses, so that they stay alive.
"""
