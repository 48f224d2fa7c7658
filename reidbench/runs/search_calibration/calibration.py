from reidbench.tasks.search.calibration import VERSION as VERSION  # moved
from reidbench.tasks.search.calibration import CalibrationInfo as CalibrationInfo  # moved
from reidbench.tasks.search.calibration import SearchCalibration as SearchCalibration  # moved
