from reidbench.data.image import Resample as Resample  # moved
from reidbench.data.image import as_bytes as as_bytes  # moved
from reidbench.data.image import pillow_resized as pillow_resized  # moved
from reidbench.data.image import resized as resized  # moved
