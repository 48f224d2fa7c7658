from reidbench.runs.provenance import ScoredSplit as ScoredSplit  # moved
