"""Translate images, and add synthetic pedestrians."""

from pathlib import Path
from typing import Any

import numpy as np

from plain.common import sheet, trained_model


def _colour(path: Any) -> Any:
    import PIL.Image

    from reidbench import Image

    return Image(np.array(PIL.Image.open(path).convert("RGB")), "visible")


def translate(folder: str, weights: str) -> None:
    from matplotlib.figure import Figure

    translator = trained_model("thermalgan", weights).parts["translator"]
    Path("out").mkdir()
    for number, path in enumerate(sorted(Path(folder).rglob("*.jpg"))):
        figure = Figure(figsize=(2.8, 4.1))
        figure.colorbar(figure.subplots().imshow(translator.translate([_colour(path)], 1)[0, 0], "inferno"))
        figure.savefig(f"out/{number}.png", dpi=130)


def score_outputs() -> None:
    """L1, PSNR and SSIM of the outputs, and of the same three controls."""
    import PIL.Image
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    def read(folder: str, name: str) -> np.ndarray:
        return np.asarray(PIL.Image.open(f"{folder}/{name}").convert("L"), np.float32) / 255

    names, scores = sorted(path.name for path in Path("ir").iterdir()), []
    mean_image = sum(read("ir", name) for name in names) / len(names)
    for name in names:
        real, grey = read("ir", name), read("vi", name)
        for drawn in (read("drawn", name), grey, 1 - grey, mean_image):
            ssim = structural_similarity(real, drawn, data_range=1, gaussian_weights=True)
            scores.append((np.abs(real - drawn).mean(), peak_signal_noise_ratio(real, drawn), ssim))
    print(np.reshape(scores, (-1, 4, 3)).mean(axis=0))
    sheet([f"{folder}/{name}" for name in names[:4] for folder in ("vi", "ir", "drawn")], 3)


def augment(count: int, settings: dict[str, int]) -> None:
    """Decode and clone one person at a time, with the same VAE."""
    import cv2
    import torch

    from reidbench.tasks.synthesis.synthesiser import Synthesiser
    from reidbench.tasks.synthesis.yolo import read_yolo

    made, random = Synthesiser(**settings), np.random.default_rng(0)
    made.learn(read_yolo("street"))
    backgrounds = [cv2.imread(str(path)) for path in Path("backgrounds").iterdir()]
    Path("out").mkdir()
    for number in range(count):
        frame, lines = backgrounds[random.integers(len(backgrounds))], []
        for _ in range(random.integers(1, 16)):
            mix = made.draw_interpolations(1, random)
            with torch.no_grad():
                canvas = made._vae.logits(torch.from_numpy(mix.apply(made._latents))).sigmoid()[0, 0].numpy()
            x, y, height = (mix.apply(made.crops.place)[0] * [384, 288, 288]).astype(int).tolist()
            person = cv2.cvtColor(
                cv2.resize((canvas * 255).astype("u1"), (height // 2, height)), cv2.COLOR_GRAY2BGR
            )
            centre = (min(max(x, height), 384 - height), min(max(y, height), 288 - height // 2 - 1))
            frame = cv2.seamlessClone(
                person, frame, np.full(person.shape, 255, "u1"), centre, cv2.NORMAL_CLONE
            )
            lines.append([0, centre[0] / 384, centre[1] / 288, height / 768, height / 288])
        cv2.imwrite(f"out/{number}.jpg", frame)
        np.savetxt(f"out/{number}.txt", lines, "%g")
    sheet([f"out/{number}.jpg" for number in range(12)], 4)
