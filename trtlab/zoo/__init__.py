"""The models and data that lessons practise on, and what they did on a real GPU."""
