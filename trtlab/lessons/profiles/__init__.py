"""The helpers that the notebook of lesson 07 (Profiles from traffic) imports."""

from trtlab.builder.parse import parse
from trtlab.lessons.profiles import figures, props
from trtlab.lessons.profiles.traffic import covering_profile, profile_per_shape
from trtlab.machine.editions import working_memory_bytes
from trtlab.machine.gpu_memory import used_memory_mib
from trtlab.views.bars import track
from trtlab.views.notes import Table
