"""A run from start to end: fitting, describing, the cache and the record."""
