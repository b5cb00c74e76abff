"""INT8 in NumPy alone: the arithmetic, the cache format and the range finders."""
