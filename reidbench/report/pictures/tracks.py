from reidbench.report.pictures.previews import save_track_sheets as save_track_sheets  # moved
