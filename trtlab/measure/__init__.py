"""Timing, accuracy, comparison and trtexec logs."""
