"""A folder in which a command runs, and what can be read from it afterwards."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import sabotage
from sabotage import Fault

from reidbench import UserError
from reidbench._util.array_files import arrays_digest, load_arrays
from reidbench.runs.record import load_record

NO_FAULT = Fault()


@dataclass
class Stage:
    folder: Path
    server: object  # an executor whose one process has warmed up

    @classmethod
    def set(cls, folder, inputs, server, with_boards):
        shutil.copytree(inputs, folder, ignore=shutil.ignore_patterns("cache", *["out"] * (not with_boards)))
        (folder / "tmp").mkdir(exist_ok=True)
        return cls(folder, server)

    def run(self, command, fault=NO_FAULT):
        return self.run_at_once([command], fault)[0]

    def run_at_once(self, commands, fault=NO_FAULT):
        endings = self.server.submit(sabotage.run_forked, commands, self.folder, fault).result(timeout=300)
        assert not any("Traceback" in ending.output for ending in endings), endings
        return endings

    def outputs(self, name="out"):
        """Each file that is not a leftover, by its content less the times that it holds."""
        files = (path for path in (self.folder / name).rglob("*") if path.is_file())
        found = {str(path.relative_to(self.folder / name)): path for path in files}
        return {name: _content(path) for name, path in found.items() if ".partial" not in name}

    def leftover_bytes(self):
        return sum(p.stat().st_size for p in self.folder.rglob("*") if ".partial" in str(p) and p.is_file())


def _content(path):
    try:
        return arrays_digest(load_arrays(path)[0])
    except UserError:
        pass
    try:
        record = load_record(path).model_dump(exclude={"created", "timings"})
        return record | {"training": [fold["weights"] for fold in record["training"]]}
    except UserError:
        return re.sub(rb"(?m)^path: .*", b"", path.read_bytes())  # data.yaml names its own folder
