from trtlab.lessons.parsing import props
from trtlab.views import diagrams
from trtlab.zoo.sketches import frozen_classifier
