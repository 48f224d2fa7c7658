from reidbench.methods.wrapping.kept_images import KEPT as KEPT  # moved
