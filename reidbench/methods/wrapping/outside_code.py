from reidbench.methods.wrapping.external import CodeReference as CodeReference  # moved
