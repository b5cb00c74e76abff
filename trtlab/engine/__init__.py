"""TensorRT and pycuda: editions, parsing, building, plans and running."""
