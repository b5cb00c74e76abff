"""A folder for each lesson. Its `__init__` gathers what the notebook imports.

`exercises` has the solutions, their cases and the mistakes that we can name. `figures` has what
only this lesson draws, and `props` the models that only it makes.
"""
