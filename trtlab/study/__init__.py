"""The experiments that lessons and commands ask for."""
