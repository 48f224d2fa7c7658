from reidbench.report.rows import ORIGINS as ORIGINS  # moved
from reidbench.report.rows import named_groups as named_groups  # moved
from reidbench.report.rows import origin_text as origin_text  # moved
from reidbench.report.rows import seed_text as seed_text  # moved
