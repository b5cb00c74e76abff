"""The helpers that the notebook of lesson 22 (A language model) imports."""

from trtlab.course.download_cell import download
from trtlab.lessons.decoding import figures
from trtlab.lessons.decoding.chat import END, QUESTIONS, Chat
from trtlab.lessons.decoding.smollm import ROW, decoder
from trtlab.measure.timing_lock import gpu_turn
from trtlab.runtime.cuda_graph import CudaGraph
from trtlab.views import diagrams
from trtlab.views.bars import Bars
from trtlab.views.notes import Table
