from reidbench.video.thermal import FALSE_COLOURS as FALSE_COLOURS  # moved
from reidbench.video.thermal import misfit as misfit  # moved
