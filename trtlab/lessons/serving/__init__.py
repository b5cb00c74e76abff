"""The helpers that the notebook of lesson 25 (Triton) imports."""

from trtlab.course.download_cell import download
from trtlab.lessons.serving import figures, props
from trtlab.lessons.serving.load import Load, measure
from trtlab.lessons.serving.server import Server, start_triton, stop_triton
from trtlab.views import charts, diagrams
from trtlab.views.bars import Bars, track
