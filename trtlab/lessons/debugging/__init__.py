"""The helpers that the notebook of lesson 24 (Debugging with Polygraphy) imports."""

from trtlab.lessons.debugging import detections, figures, models
from trtlab.lessons.debugging.shell import Shell
from trtlab.runtime.inspector import engine_layers
from trtlab.views import charts, diagrams
from trtlab.zoo.scenes import pages
