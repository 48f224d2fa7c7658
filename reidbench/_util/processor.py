"""What this machine's processor can do."""

from functools import cache


@cache
def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16. Where it is emulated, float32 is faster."""
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))
