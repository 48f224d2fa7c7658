from reidbench.report.pictures.previews import save_preview as save_preview  # moved
