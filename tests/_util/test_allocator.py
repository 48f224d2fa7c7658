import platform
import subprocess
import sys

import pytest

STEPS = """
import resource
from reidbench._util.allocator import reusing_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b"1" * 2**23 for _ in range(12)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with reusing_memory():
    first, second = faults(), faults()
print(first, second, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_within_the_block_and_given_back_after_it():
    first, second, after = map(int, subprocess.check_output([sys.executable, "-c", STEPS]).split())
    assert second < first / 10 < after
