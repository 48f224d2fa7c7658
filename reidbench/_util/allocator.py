from contextlib import nullcontext as reusing_memory  # noqa: F401  # moved: use __main__.tune_process
