from reidbench.report.table import one_line as one_line  # moved
