from reidbench.data.fingerprints import prints_of as prints_of  # moved
