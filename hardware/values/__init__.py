"""What the chip computes, in NumPy: the parts that the definitions of calls and the kernels are written with."""
