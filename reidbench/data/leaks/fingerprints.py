from reidbench.data.leaks import TrainingFingerprints as TrainingFingerprints  # moved
