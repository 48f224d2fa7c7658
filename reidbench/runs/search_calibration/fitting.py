from reidbench.tasks.search.calibrating import (
    calibration_after_training as calibration_after_training,  # moved
)
