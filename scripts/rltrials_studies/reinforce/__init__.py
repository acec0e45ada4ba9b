"""REINFORCE (Williams, 1992) on a linear softmax policy, in NumPy."""
