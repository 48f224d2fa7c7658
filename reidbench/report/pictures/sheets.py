from reidbench.report.pictures.drawing import Tile as Tile  # moved
from reidbench.report.pictures.drawing import save_sheet as save_sheet  # moved
