"""What users call from Python. Each command is one function here, with its options as keywords."""
