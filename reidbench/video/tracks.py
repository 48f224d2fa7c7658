from reidbench.video.boxes import PERSON_NAMES as PERSON_NAMES  # moved
from reidbench.video.boxes import Box as Box  # moved
from reidbench.video.boxes import Track as Track  # moved
