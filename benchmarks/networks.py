"""Time training and files-to-features beside a plain PyTorch loop with the same network.

python benchmarks/networks.py [quick|paper]

The plain loop is Pillow, torchvision transforms, float32, and a DataLoader with 0 or 2 workers.
"""

import copy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from timing import best_of
from torch.utils.data import DataLoader
from torchvision import transforms

import reidbench
from reidbench import Method
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.manifest import write_manifest
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.runs.fitter import FittedModel
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.signatures import describe

SIZES = {"quick": (60, 60), "paper": (30, 3)}  # test identities, and training steps


def as_files(folder: Path, identities: int) -> Dataset:
    """Simulated 8-bit JPEGs, which both sides can read."""
    source = open_dataset(
        "simulator", {"identities": identities, "train_identities": 40, "val_identities": 0}
    )
    entries = []
    for number, entry in enumerate(e for e in source.entries if e.camera not in source.dark_cameras):
        image = source.reader.image(entry)
        pixels = image.pixels if entry.modality == "visible" else (image.grey().clip(0, 1) * 255).astype("u1")
        PIL.Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=95)
        entries.append(Entry(f"{number}.jpg", *entry[1:5]))
    write_manifest(folder, entries, {})
    return open_dataset(folder)


class Files(torch.utils.data.Dataset):
    def __init__(
        self, folder: Path, entries: list[Entry], size: tuple[int, int], *augmentations: Any
    ) -> None:
        self.folder, self.entries = folder, entries
        self.transform = transforms.Compose([transforms.Resize(size), *augmentations, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(PIL.Image.open(self.folder / self.entries[index].path).convert("RGB"))


def plain_network(method: Any) -> torch.nn.Module:
    return copy.deepcopy(method._network).to(memory_format=torch.contiguous_format)


def as_plain_input(network: Any) -> None:
    """Normalise as torchvision does, which leaves the usual memory layout."""
    network.normalise.forward = transforms.Normalize(network.normalise.mean, network.normalise.deviation)


def time_training(folder: Path, data: Dataset, method: Any) -> None:
    train = [i for i, entry in enumerate(data.entries) if entry.split == "train"]
    ours = best_of(2, lambda: method.fit(samples(data, train), []))
    entries, rng = [data.entries[i] for i in train], np.random.default_rng(0)
    names, labels = np.unique([entry.identity for entry in entries], return_inverse=True)
    is_visible = np.array([entry.modality == "visible" for entry in entries])
    batches = []
    for _ in range(method.steps):
        people = rng.choice(len(names), method.identities_per_batch, replace=False)
        pools = [
            np.flatnonzero((labels == p) & (is_visible == side)) for side in (True, False) for p in people
        ]
        batches.append(
            np.concatenate([rng.choice(pool, method.images_per_identity) for pool in pools]).tolist()
        )
    files = Files(
        folder,
        entries,
        method.size,
        transforms.RandomCrop(method.size, method.shift),
        transforms.RandomHorizontalFlip(),
    )

    def plain(workers: int) -> None:
        network = plain_network(method).train()
        as_plain_input(network)
        kind = torch.optim.AdamW if method.optimiser == "adamw" else torch.optim.SGD
        optimiser = kind(network.parameters(), 1e-3)
        for indices, images in zip(
            batches, DataLoader(files, batch_sampler=batches, num_workers=workers), strict=True
        ):
            visible, infrared = images.chunk(2)
            batch = {
                "visible": visible,
                "infrared": infrared,
                "labels": torch.tensor(labels[indices[: len(visible)]]),
            }
            optimiser.zero_grad()
            sum(method.losses(network, batch).values()).backward()
            optimiser.step()

    theirs = min(best_of(1, lambda workers=workers: plain(workers)) for workers in (0, 2))
    print(
        f"Training {method.steps} steps: {ours:.1f} s. "
        f"Plain loop: {theirs:.1f} s, {theirs / ours:.1f} times as long."
    )


def time_features(folder: Path, data: Dataset, method: Any) -> None:
    sides = [
        [i for i, e in enumerate(data.entries) if (e.split, e.modality) == ("test", m)]
        for m in ("visible", "infrared")
    ]
    network, features = plain_network(method), {}
    as_plain_input(network)

    def ours() -> None:
        described = describe(FittedModel(method, None, None), data, sides[0] + sides[1])
        features["ours"] = [np.stack(described.of(side)) for side in sides]

    @torch.no_grad()
    def plain(workers: int) -> None:
        features["plain"] = []
        for number, side in enumerate(sides):
            loader = DataLoader(
                Files(folder, [data.entries[i] for i in side], method.size), 64, num_workers=workers
            )
            features["plain"].append(
                torch.cat([network(*((x[:0], x) if number else (x, x[:0]))) for x in loader])
            )

    fast, slow = (
        best_of(2, ours),
        min(best_of(1, lambda workers=workers: plain(workers)) for workers in (0, 2)),
    )
    ids = [[data.entries[i].identity for i in side] for side in sides]
    scores = {
        name: reidbench.score(
            query_features=q, gallery_features=g, query_ids=ids[0], gallery_ids=ids[1], rule="plain"
        )
        for name, (q, g) in features.items()
    }
    print(
        f"Files to features, {sum(map(len, sides)):,} images: {fast:.1f} s "
        f"in {method.context.used['precision']}. "
        f"Plain loop: {slow:.1f} s, {slow / fast:.1f} times as long. "
        f"mAP {100 * scores['ours'].metrics['map']:.2f} against {100 * scores['plain'].metrics['map']:.2f}."
    )


def main(preset: str = "quick") -> None:
    identities, steps = SIZES[preset]
    method = (
        ModelSpec.find("agw", Method).configured({"preset": preset, "steps": steps, "epochs": None}).build()
    )
    with tempfile.TemporaryDirectory() as name:
        data = as_files(Path(name), identities)
        time_training(Path(name), data, method)
        time_features(Path(name), data, method)


if __name__ == "__main__":
    main(*sys.argv[1:])
