from reidbench.data.check import counts as counts  # moved
