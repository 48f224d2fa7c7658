from reidbench.report.pictures.previews import save_matches as save_matches  # moved
