"""Time `reidbench leaderboard` on 65 records: python benchmarks/leaderboard.py

They are two HOG runs on the default simulator, renamed into five boards of 13 rows.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reidbench

SECTIONS = {"single-shot": ("", "second"), "multi-shot": ("", "second", "ablations")}

with tempfile.TemporaryDirectory() as folder:
    for protocol, sections in SECTIONS.items():
        record = reidbench.run("hog", protocol).record
        for number in range(13):
            method = record.method.model_copy(update={"name": f"method-{number}"})
            for section in sections:
                path = Path(folder, "records", section, f"{protocol}-{number}.json")
                record.model_copy(update={"method": method}).save(path)
    for title, options in {"first build": [], "second build": [], "--check": ["--check"]}.items():
        started = time.perf_counter()
        command = [sys.executable, "-m", "reidbench", "leaderboard", folder, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{title}: {time.perf_counter() - started:.2f} s")
