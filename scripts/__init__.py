"""Tools for the people who write lessons. Run them as `python -m scripts.NAME`."""
