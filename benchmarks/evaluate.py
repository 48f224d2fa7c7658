"""Time `reidbench.evaluate` against a plain test loop, on all-search and indoor search together.

    python benchmarks/evaluate.py FOLDER                                 # a trivial network, at SYSU's size
    python benchmarks/evaluate.py FOLDER --people 3 --network resnet50   # a real one, on fewer people

FOLDER is filled with made-up JPEGs in SYSU-MM01's layout, unless it exists. Both sides run in float32, and
their scores must agree.
"""

import argparse
import logging
import random
import time
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import torchvision
from torch import nn
from torchvision import transforms

import reidbench

SIZE = (288, 144)
GALLERY_CAMERAS = {"sysu-all-ye": (1, 2, 4, 5), "sysu-indoor-ye": (1, 2)}


def make_folder(root: Path, people: int) -> None:
    """With 96 people it has about SYSU's 3,803 queries, 301 gallery folders and 34,167 training images."""
    rng, others = np.random.default_rng(0), people * 395 // 96
    splits = {
        "test": range(1, people + 1),
        "train": range(people + 1, people + others),
        "val": [people + others],
    }
    (root / "exp").mkdir(parents=True)
    for split, identities in splits.items():
        (root / "exp" / f"{split}_id.txt").write_text(",".join(map(str, identities)))
        for person in identities:
            look = rng.integers(70, 180, (12, 4, 1))
            indoors = person % 12 in (1, 2, 4, 6, 7, 9, 11)
            for camera in range(1 if indoors else 3, 7):
                (folder := root / f"cam{camera}" / f"{person:04d}").mkdir(parents=True)
                count = 17 if split != "test" else 20 if camera in (3, 6) else 22
                for number in range(1, count + 1):
                    if split == "test" or number == 1:
                        picture = _picture(rng, look, infrared=camera in (3, 6))
                    # A comment makes the copies of one training picture differ.
                    picture.save(folder / f"{number:04d}.jpg", comment="" if split == "test" else str(number))


def _picture(rng: np.random.Generator, look: np.ndarray, infrared: bool) -> PIL.Image.Image:
    height = int(rng.integers(180, 400))
    cells = look + rng.integers(-60, 60, (12, 4, 1 if infrared else 3))
    smooth = PIL.Image.fromarray(cells.astype(np.uint8).squeeze()).resize((height * 3 // 8, height))
    grain = rng.integers(0, 10, (height, smooth.width, 1), np.uint8)
    return PIL.Image.fromarray(np.array(smooth.convert("RGB")).clip(0, 245) + grain)


class Trivial(nn.Module):
    """It picks 2,048 of the input's values, so that all the time is overhead."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images[:, :2, 4::4, 4::8][:, :, :64, :16].flatten(1)


def resnet50() -> nn.Module:
    torch.manual_seed(0)
    network = torchvision.models.resnet50(norm_layer=lambda width: nn.BatchNorm2d(width, momentum=1))
    network.fc = nn.Identity()
    with torch.no_grad():
        network(torch.randn(4, 3, *SIZE))  # gives BatchNorm its statistics
    return network.eval()


class Crops(torch.utils.data.Dataset):
    def __init__(self, files: list[Path]) -> None:
        self.files = files
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        resize = transforms.Resize(SIZE, transforms.InterpolationMode.LANCZOS)
        self.transform = transforms.Compose([resize, transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(PIL.Image.open(self.files[index]))


def plain_features(network: nn.Module, files: list[Path]) -> np.ndarray:
    loader = torch.utils.data.DataLoader(Crops(files), batch_size=64, num_workers=2)
    with torch.no_grad():
        return nn.functional.normalize(torch.cat([network(batch) for batch in loader])).numpy()


def plain_scores(similarity: np.ndarray, queries: list[Path], gallery: list[Path]) -> np.ndarray:
    """Rank-1 and mAP."""
    people = np.array([file.parent.name for file in gallery])
    in_camera_2 = np.array([file.parts[-3] == "cam2" for file in gallery])
    scores = []
    for query, order in zip(queries, np.argsort(-similarity), strict=True):
        kept = order[~in_camera_2[order]] if query.parts[-3] == "cam3" else order
        if len(ranks := np.flatnonzero(people[kept] == query.parent.name) + 1):
            scores.append((ranks[0] == 1, np.mean(np.arange(1, len(ranks) + 1) / ranks)))
    return np.mean(scores, axis=0)


def plain_loop(network: nn.Module, root: Path, cameras: tuple[int, ...]) -> np.ndarray:
    """As test scripts go: embed the queries, and then each trial's gallery."""
    people = sorted(f"{int(number):04d}" for number in (root / "exp" / "test_id.txt").read_text().split(","))

    def folders(chosen: tuple[int, ...]) -> list[list[Path]]:
        found = (sorted((root / f"cam{camera}" / name).glob("*.jpg")) for name in people for camera in chosen)
        return list(filter(None, found))

    queries = [file for files in folders((3, 6)) for file in files]
    query_features, trials = plain_features(network, queries), []
    for trial in range(10):
        gallery = list(map(random.Random(trial).choice, folders(cameras)))
        trials.append(plain_scores(query_features @ plain_features(network, gallery).T, queries, gallery))
    return np.mean(trials, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=96)
    parser.add_argument("--network", choices=["trivial", "resnet50"], default="trivial")
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        make_folder(arguments.folder, arguments.people)
    logging.getLogger("reidbench").setLevel(logging.WARNING)
    network = Trivial() if arguments.network == "trivial" else resnet50()

    started = time.perf_counter()
    expected = [plain_loop(network, arguments.folder, cameras) for cameras in GALLERY_CAMERAS.values()]
    plain = time.perf_counter() - started
    print(f"Plain loop:           {plain:6.1f} s")
    for call in ("first", "later"):
        started = time.perf_counter()
        results = reidbench.evaluate(network, list(GALLERY_CAMERAS), arguments.folder)
        seconds = time.perf_counter() - started
        np.testing.assert_allclose(
            [(r.metrics["rank1"], r.metrics["map"]) for r in results], expected, atol=1e-4
        )
        print(f"evaluate, {call} call: {seconds:6.1f} s, {plain / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
