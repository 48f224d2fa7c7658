"""Train and use a network, in float32."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from plain.common import MATCHES_SHOWN, drawn_images, draws, multi_shot, plot, sheet, trained_model, unit


def _loader(paths: list[Any], *augmentations: Any, size: tuple[int, int] = (128, 64), **batches: Any) -> Any:
    import PIL.Image
    from torch.utils.data import DataLoader, default_collate
    from torchvision import transforms

    steps = transforms.Compose([transforms.Resize(size), *augmentations, transforms.ToTensor()])

    def load(chosen: list[Any]) -> Any:
        return default_collate([steps(PIL.Image.open(path).convert("RGB")) for path in chosen])

    return DataLoader(paths, collate_fn=load, **batches)


def _features(network: Any, files: list[Any], modality: str, size: tuple[int, int] = (128, 64)) -> np.ndarray:
    import torch

    with torch.no_grad():
        batches = _loader(files, size=size, batch_size=64)
        pairs = ((part, part[:0]) if modality == "visible" else (part[:0], part) for part in batches)
        return unit(np.concatenate([network(*pair) for pair in pairs]))


def embed(folder: str, weights: str) -> None:
    files = sorted(Path(folder).rglob("*.jpg"))
    print(_features(trained_model("agw", weights)._network, files, "infrared").shape)


def evaluate(model: Any, folder: str) -> None:
    """Embed each image that is drawn, once."""
    import pandas as pd
    import torch
    from torchvision.transforms import Normalize

    table, normalise = (
        pd.read_csv(f"{folder}/manifest.csv"),
        Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    )
    used = drawn_images(trials := draws(table))
    with torch.no_grad():
        batches = _loader([f"{folder}/{path}" for path in table.path[used]], batch_size=64)
        vectors = unit(np.concatenate([model(normalise(batch)) for batch in batches]))
    print(multi_shot(trials, lambda a, b: -vectors[used.searchsorted(a)] @ vectors[used.searchsorted(b)].T))


def run_dense(folder: str, weights: str) -> None:
    import pandas as pd

    method, table = trained_model("dense", weights), pd.read_csv(f"{folder}/manifest.csv")
    used, vectors = table.loc[drawn_images(trials := draws(table))], {}
    for modality, part in used.groupby("modality"):
        files = [f"{folder}/{path}" for path in part.path]
        vectors |= zip(part.index, _features(method._network, files, modality, method.size), strict=True)

    def stacked(rows: Any) -> np.ndarray:
        return np.stack([vectors[row] for row in rows])

    plot(multi_shot(trials, lambda a, b: -stacked(a) @ stacked(b).T), "out.png")
    sheet([f"{folder}/{path}" for path in table.path[:MATCHES_SHOWN]], 13)


def search(probe: str, gallery: str, weights: str) -> None:
    network, files = trained_model("agw", weights)._network, sorted(Path(gallery).rglob("*.jpg"))
    similarities = _features(network, files, "infrared") @ _features(network, [probe], "visible")[0]
    sheet([probe, *(files[index] for index in np.argsort(-similarities)[:10])], 11)


def _people_in(video: str, detector: str) -> Iterator[np.ndarray]:
    """Crops of the people that DETR finds in three frames a second. They are not linked into tracks."""
    import cv2
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(detector)
    model = AutoModelForObjectDetection.from_pretrained(detector, use_kernels=False)
    capture = cv2.VideoCapture(video)
    for number in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))):
        capture.grab()
        if number % round(capture.get(cv2.CAP_PROP_FPS) / 3):
            continue
        picture = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
        with torch.no_grad():
            outputs = model(**processor(images=picture, do_resize=False, return_tensors="pt"))
        [found] = processor.post_process_object_detection(outputs, 0.8, [picture.shape[:2]])
        for left, top, right, bottom in found["boxes"][found["labels"] == 1].clamp(min=0).int().tolist():
            yield cv2.resize(picture[top:bottom, left:right], (64, 128))


def search_video(probe: str, video: str, weights: str, index: str) -> None:
    """The people's crops and features are saved as `index`, for later probes."""
    import torch

    network = trained_model("agw", weights)._network
    if not Path(index).exists():
        crops = np.stack(list(_people_in(video, "detector")))
        with torch.no_grad():
            batches = (torch.from_numpy(crops).permute(0, 3, 1, 2) / 255).split(64)
            vectors = unit(np.concatenate([network(batch, batch[:0]) for batch in batches]))
        np.savez(index, crops=crops, vectors=vectors)
    saved = np.load(index)
    nearest = np.argsort(-saved["vectors"] @ _features(network, [probe], "infrared")[0])[:10]
    sheet([probe, *saved["crops"][nearest]], 11)


def export(weights: str) -> None:
    """A file for each modality, of one size of image and of batch, compared with torch under onnxruntime."""
    import onnxruntime
    import torch

    class OneModality(torch.nn.Module):
        def __init__(self, network: Any, is_colour: bool) -> None:
            super().__init__()
            self.network, self.is_colour = network, is_colour

        def forward(self, images: Any) -> Any:
            return self.network(images, images[:0]) if self.is_colour else self.network(images[:0], images)

    network, images = trained_model("agw", weights)._network, torch.rand(2, 3, 128, 64)
    for is_colour in (True, False):
        module, file = OneModality(network, is_colour).eval(), f"out.{is_colour}.onnx"
        torch.onnx.export(module, (images,), file, input_names=["images"])
        [features] = onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})
        np.testing.assert_allclose(features, module(images).detach(), atol=1e-3)


def train(folder: str, steps: int) -> None:
    import pandas as pd
    import torch
    from torchvision import transforms

    from reidbench_plugins.agw import Agw

    table, method, random = pd.read_csv(f"{folder}/manifest.csv"), Agw(), np.random.default_rng(0)
    pools, count = table.groupby(["identity", "modality"]).indices, table.identity.nunique()
    people = [random.choice(count, 16, replace=False) for _ in range(steps)]
    batches = [
        np.concatenate(
            [random.choice(pools[one, side], 2) for side in ("visible", "infrared") for one in chosen]
        )
        for chosen in people
    ]
    moves = transforms.RandomCrop((128, 64), 4), transforms.RandomHorizontalFlip()
    network, losses = method.network(count, pretrained=True), []
    optimiser = torch.optim.AdamW(network.parameters())
    loader = _loader([f"{folder}/{path}" for path in table.path], *moves, batch_sampler=batches)
    for chosen, images in zip(people, loader, strict=True):
        batch = {"visible": images[:32], "infrared": images[32:], "labels": torch.tensor(chosen.repeat(2))}
        optimiser.zero_grad()
        (loss := sum(method.losses(network, batch).values())).backward()
        optimiser.step()
        losses.append(loss.item())
    torch.save(network.state_dict(), "out.pt")
    plot(losses, "out.png")
