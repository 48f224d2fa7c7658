from reidbench.runs.model_spec import files_in as files_in  # moved
