from trtlab.engine.editions import Edition
from trtlab.engine.log import listening
from trtlab.engine.parse import parse
from trtlab.engine.runtime import why_foreign
from trtlab.files.reading import identify
from trtlab.views import charts, diagrams
