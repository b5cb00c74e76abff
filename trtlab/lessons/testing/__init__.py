"""The helpers that the notebook of lesson 12 (Testing a conversion) imports."""

from trtlab.graph.activations import activations
from trtlab.lessons.testing import figures, props
from trtlab.lessons.testing.props import with_outputs
from trtlab.lessons.testing.segments import partition
from trtlab.lessons.testing.split import refused_nodes, run_split
from trtlab.machine.editions import edition
from trtlab.measure.comparison import relative_error
from trtlab.measure.output_error import output_error
from trtlab.views import charts
from trtlab.views.bars import Bars
from trtlab.views.notes import Table
from trtlab.zoo.small_models import Sketch, make_model
