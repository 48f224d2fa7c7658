"""Pictures of translations."""

from reidbench.report.pictures.plots import save_panel as save_panel
from reidbench.report.pictures.previews import save_comparison as save_comparison
