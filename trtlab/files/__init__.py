"""Errors, careful reading and writing, data sets and recordings."""
