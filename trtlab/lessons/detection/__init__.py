"""The helpers that the notebook of lesson 19 (Detection) imports."""

from trtlab.lessons.detection import figures, props
from trtlab.zoo.boxes import Found, same_objects
from trtlab.zoo.small_models import Sketch
