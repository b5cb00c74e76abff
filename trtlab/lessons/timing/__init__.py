from trtlab.engine.turns import gpu_turn
from trtlab.lessons.timing import figures
from trtlab.measure.logs import explain_run, parse_log
from trtlab.measure.statistics import summarize
from trtlab.measure.summary import format_timing
from trtlab.measure.timing import time_layers
from trtlab.views import charts, diagrams
from trtlab.views.bars import Bars
from trtlab.zoo.digit_engines import digit_plan
from trtlab.zoo.digit_sweeps import query_times
