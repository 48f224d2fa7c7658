"""Another repository's network with its checkpoint, for the command line and suites."""

from reidbench.methods import ExternalNetwork


class PyTorch(ExternalNetwork):
    """Any PyTorch network, from a factory in its own repository and a checkpoint."""
