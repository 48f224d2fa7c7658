"""False alarms and the honesty of probabilities, on the simulator's test people.

python benchmarks/search_calibration.py agw agw.safetensors
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from strangers import Searches

# The probes' modality, the gallery's people and images of each, and the rate that is asked for
CASES = [
    ("visible", 20, 1, 0.1),
    ("visible", 100, 1, 0.1),
    ("visible", 20, 8, 0.1),
    ("visible", 100, 8, 0.1),
    ("infrared", 20, 1, 0.1),
    ("infrared", 100, 1, 0.1),
    ("visible", 100, 1, 0.01),
]

if __name__ == "__main__":
    method, weights = sys.argv[1:]
    logging.getLogger("reidbench").setLevel(logging.WARNING)
    with TemporaryDirectory() as folder:
        searches = Searches(folder, identities=300)
        for probe, people, shots, rate in CASES:
            found = searches.measure(method, weights, people, shots, probe, rate=rate)
            alarms = found.false_alarms
            print(
                f"{probe} probes, {people} people × {shots}, set for {rate:.0%}: false alarms "
                f"{np.mean(alarms):.1%} ({min(alarms):.1%} to {max(alarms):.1%}), identified "
                f"{found.identified:.1%}, not judged {found.unjudged:.2%}"
            )
            print(
                "  stated/right:",
                *("{:.2f}/{:.2f} ({})".format(*row) for row in found.reliability()),
                flush=True,
            )
