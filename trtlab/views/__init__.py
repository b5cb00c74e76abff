"""Figures, widgets and pages. They draw what they are given."""
