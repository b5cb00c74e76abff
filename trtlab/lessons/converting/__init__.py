"""The helpers that the notebook of lesson 23 (Model Optimizer) imports."""

from trtlab.course.download_cell import download
from trtlab.lessons.converting import figures, props
from trtlab.lessons.converting.search import Evaluation
from trtlab.lessons.converting.terminal import Terminal
from trtlab.views import diagrams
from trtlab.views.bars import Bars
from trtlab.zoo.lesson_needs import available
from trtlab.zoo.pretrained import downloaded
from trtlab.zoo.tools import tool_python
