"""One module per published data set, each behind the `reidbench.datasets` entry point."""
