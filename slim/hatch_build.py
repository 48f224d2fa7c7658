"""Build reidbench-slim from the full distribution's source and metadata."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
# An sdist cannot reach outside itself, so it carries the full project in a folder.
FULL = WheelBuilder(str(HERE / "full" if (HERE / "full").is_dir() else HERE.parent))


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = FULL.metadata.config["project"]
        for field in ("description", "entry-points", "license", "requires-python", "scripts", "version"):
            metadata[field] = project[field]
        metadata["readme"] = {"text": FULL.metadata.core.readme, "content-type": "text/markdown"}
        required = {Requirement(line).name: line for line in project["dependencies"]}
        left_out = {name: required.pop(name) for name in self.config["left-out"]}
        metadata["dependencies"] = list(required.values())
        metadata["optional-dependencies"] = {
            **{extra: project["optional-dependencies"][extra] for extra in self.config["kept-extras"]},
            **{
                extra: [left_out[name] for name in names]
                for extra, names in self.config["new-extras"].items()
            },
        }


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, included = Path(FULL.root), build_data["force_include"]
        if self.target_name == "wheel":
            included.update({file.path: file.distribution_path for file in FULL.recurse_included_files()})
            build_data["extra_metadata"][str(root / "LICENSE")] = "LICENSE"
        else:
            sources = [file.relative_path for file in FULL.recurse_included_files()]
            for name in ("pyproject.toml", "README.md", "LICENSE", *sources):
                included[str(root / name)] = f"full/{name}"
