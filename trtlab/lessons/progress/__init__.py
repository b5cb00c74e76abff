from trtlab.engine.build import BuildJob
from trtlab.engine.parse import parse
from trtlab.engine.progress import Progress
from trtlab.lessons.progress import figures
from trtlab.views import charts, diagrams
from trtlab.views.bars import Bars, bars_text
