from trtlab.lessons.deploying.minilm import download_minilm, tokenize
from trtlab.views import diagrams
from trtlab.views.bars import Bars
from trtlab.views.notes import Table
from trtlab.views.page import report_charts, report_page
from trtlab.views.verdict import precision_rows, verdict
