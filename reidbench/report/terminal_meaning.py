from reidbench.report.meaning import print_meaning as print_meaning  # moved
