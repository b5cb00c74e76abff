"""Exercises, `%%needs`, progress and the learner's copy of the workbook."""
