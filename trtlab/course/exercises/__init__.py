"""One module for each lesson: its solutions, their cases, and the mistakes that we can name.

A solution is shown to the learner and pasted into their notebook as it stands here. So it uses
no global but `np`, `trt` and `cuda`, and imports anything else itself.
"""
