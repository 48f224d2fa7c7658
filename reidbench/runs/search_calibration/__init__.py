"""Turn a search's distances into probabilities and a threshold, with the help of validation people."""
