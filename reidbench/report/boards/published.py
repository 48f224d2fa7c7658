from reidbench.report.boards.detection import PUBLISHED_DETECTION as PUBLISHED_DETECTION  # moved
