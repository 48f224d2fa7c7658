"""Time the method `pytorch` with a ResNet-18, against the same network in one process.

    python benchmarks/own_environment.py FOLDER [--people 48]

FOLDER is filled as by evaluate.py, unless it exists. Whole commands are timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from evaluate import make_folder

MODEL = """
import torch, torchvision

def build():
    network = torchvision.models.resnet18()
    network.fc = torch.nn.Identity()
    return network
"""
IN_ONE_PROCESS = """
import torch
from model import build
from reidbench.methods import WrappedNetwork

class Here(WrappedNetwork):
    @classmethod
    def from_checkpoint(cls, tensors, settings):
        return settings, tensors

    def load_state(self, state):
        network = build()
        network.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        self.wrap(network)
"""
SIDES = {
    "In one process": ["--method=here:Here"],
    "In its own": ["--method=pytorch", "--set=factory=model.py:build", f"--set=python={sys.executable}"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=48)
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        make_folder(arguments.folder, arguments.people)
    command = [sys.executable, "-m", "reidbench", "run", "--json", "--weights=weights.pt", "--no-cache"]
    command += ["--protocol=sysu-all-ye", f"--data={arguments.folder.absolute()}"]
    scores = []
    with tempfile.TemporaryDirectory() as work:
        Path(work, "model.py").write_text(MODEL)
        Path(work, "here.py").write_text(IN_ONE_PROCESS)
        state = torchvision.models.resnet18().state_dict()
        torch.save({name: state[name] for name in state if not name.startswith("fc.")}, f"{work}/weights.pt")
        for side, options in SIDES.items():
            started, cpu_before = time.perf_counter(), sum(os.times()[2:4])
            done = subprocess.run([*command, *options], cwd=work, capture_output=True, text=True, check=True)
            seconds, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - cpu_before
            scores.append(json.loads(done.stdout)["metrics"])
            print(f"{side + ':':16}{seconds:6.1f} s, and {cpu:.1f} s of CPU time")
    assert scores[0] == scores[1], scores


if __name__ == "__main__":
    main()
