from reidbench.runs.model_spec import settings_key as model_key  # noqa: F401  # moved
