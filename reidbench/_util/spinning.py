from reidbench.__main__ import BRIEF_SPINS as BRIEF_SPINS  # moved
