"""The helpers that the notebook of lesson 16 (Streams and serving) imports."""

from trtlab.lessons.streams import figures, props
from trtlab.machine.editions import working_memory_bytes
from trtlab.machine.gpu_memory import used_memory_mib
from trtlab.measure.timing_lock import gpu_turn
from trtlab.views import charts
from trtlab.views.bars import Bars
from trtlab.views.notes import Table
