"""Seeded checkpoints, batches and image files, also given to the code of AGW, CAJ, DEEN, PMT and PGM.

What that code made of them is in tests/plugins/reference/authors.json, so a change here needs new numbers.
"""

from pathlib import Path

import numpy as np
import PIL.Image
import timm
import torch

from reidbench._util.hashing import hashed_number

IDENTITIES, PEOPLE, IMAGES_EACH, STEPS = 4, 3, 2, 10
SMALL = {"agw": (64, 32), "caj": (64, 32), "deen": (64, 32), "deen-regdb": (64, 32), "pmt": (40, 32)}


def _generator(*name):
    return np.random.default_rng(hashed_number(*name))


def _shapes(model, prefix, parts, **options):
    with torch.device("meta"):
        tensors = timm.create_model(model, **options).state_dict()
    return {f"{prefix}.{name}": tensor.shape for name, tensor in tensors.items() if name.startswith(parts)}


def _convolution(name, inputs, outputs):
    return {f"{name}.weight": (outputs, inputs, 1, 1), f"{name}.bias": (outputs,)}


def _batch_norm(name, width):
    return {f"{name}.{kind}": (width,) for kind in ("weight", "bias", "running_mean", "running_var")}


def _attention(name, high, low, inner, value="g"):
    shapes = _convolution(f"{name}.theta", high, inner) | _convolution(f"{name}.W.0", inner, high)
    shapes |= _convolution(f"{name}.phi", low, inner) | _convolution(f"{name}.{value}", low, inner)
    return shapes | _batch_norm(f"{name}.W.1", high)


def _network_shapes(method, size):
    if method == "pmt":
        shapes = _shapes("vit_base_patch16_224", "base", "", num_classes=0)
        rows, columns = ((side - 16) // 12 + 1 for side in size)
        return shapes | {"base.pos_embed": (1, 1 + rows * columns, 768)}, 768
    shapes = _shapes("resnet50", "base_resnet.base", "layer")
    for side in ("visible", "thermal"):
        shapes |= _shapes("resnet50", f"{side}_module.{side}", ("conv1", "bn1"))
    if method in ("agw", "caj"):
        for name in ("NL_2.0", "NL_2.1", "NL_3.0", "NL_3.1", "NL_3.2"):
            width = 512 if name.startswith("NL_2") else 1024
            shapes |= _attention(name, width, width, 1, value="g.0")
        return shapes, 2048
    widths = [64, 256, 512] if method == "deen-regdb" else [64, 256, 512, 1024]
    for stage in range(1, len(widths)):
        low, high = widths[stage - 1 : stage + 1]
        shapes |= _attention(f"MFA{stage}.CNL", high, low, low)
        shapes |= _attention(f"MFA{stage}.PNL", high, low, low // 2)
    for branch in "12":
        shapes |= _convolution(f"DEE.FC{branch}", high // 4, high)
        shapes |= {f"DEE.FC{branch}{layer}.weight": (high // 4, high, 3, 3) for layer in "123"}
    return shapes, 2 * high


def _values(name, shape):
    noise = _generator(name).random(shape, np.float32) * 2 - 1
    if len(shape) > 1:
        return noise * np.float32(np.sqrt(3 / np.prod(shape[1:])))
    if name.endswith(("bias", "running_mean")):
        return noise / 10
    # As after training, a residual branch is weak. Otherwise ten steps would magnify any rounding error.
    return (1 + noise / 4) / (20 if name.endswith((".W.1.weight", ".bn3.weight")) else 1)


def checkpoint(method, size):
    """The tensors that the authors' network uses, under their names."""
    shapes, width = _network_shapes(method, size)
    shapes |= _batch_norm("bottleneck", width) | {"classifier.weight": (IDENTITIES, width)}
    tensors = {name: torch.from_numpy(_values(name, shape)) for name, shape in shapes.items() if shape}
    # DEEN's channel attention is cubic in its input and sums over all positions. At full size, three in a row
    # overflow float32 unless their BatchNorms scale them down, as trained ones do.
    for name in tensors:
        if name.endswith("CNL.W.1.running_var") and size != SMALL[method]:
            tensors[name] *= 1e4
    return tensors


def batch(method, step):
    """Float64 images from 0 to 1, as they are after augmentation."""
    rng, count = _generator("batch", step), PEOPLE * IMAGES_EACH
    channels = {"visible": 3, "second_view": 3, "infrared": 1}
    images = {name: rng.random((count, depth, *SMALL[method])) for name, depth in channels.items()}
    images = {name: array * rng.uniform(0.3, 1, (count, 1, 1, 1)) for name, array in images.items()}
    labels = rng.permutation(IDENTITIES)[:PEOPLE].repeat(IMAGES_EACH)
    return {name: torch.from_numpy(array) for name, array in (images | {"labels": labels}).items()}


PGM_SIZE, PGM_CLUSTERS = (32, 32), {"visible": 7, "infrared": 4}


def clustered_features(modality, epoch, clusters=None):
    """Unit features, with the labels of their clusters. Two are outliers."""
    rng = _generator("clusters", modality, epoch)
    labels = rng.permutation([-1, -1, *np.arange(clusters or PGM_CLUSTERS[modality]).repeat(3)])
    features = rng.standard_normal((len(labels), 2048))
    return features / np.linalg.norm(features, axis=1, keepdims=True), labels


def pgm_batch(step):
    """Two images each of two colour clusters, in two views, and of four infrared clusters."""
    rng, batch = _generator("pgm batch", step), {}
    for name, count, channels in (("visible", 4, 3), ("second_view", 4, 3), ("infrared", 8, 1)):
        batch[name] = rng.random((count, channels, *PGM_SIZE)) * rng.uniform(0.3, 1, (count, 1, 1, 1))
    for modality, count in (("visible", 2), ("infrared", 4)):
        batch[f"{modality}_labels"] = rng.permutation(PGM_CLUSTERS[modality])[:count].repeat(2)
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def image_files(folder):
    """A colour image that is taller than any network's input, and a smaller, tinted infrared one."""
    paths = {"visible": Path(folder, "visible.png"), "infrared": Path(folder, "infrared.png")}
    for (modality, path), shape in zip(paths.items(), ((400, 130, 3), (110, 50, 3)), strict=True):
        rng, tint = _generator(modality), 200 if modality == "visible" else 12
        pixels = rng.integers(256 - tint, size=(*shape[:2], 1)) + rng.integers(tint, size=shape)
        PIL.Image.fromarray(pixels.astype("u1")).save(path)
    return paths


def summary(array):
    """Numbers that depend on every value: the length, and the projections on three random directions."""
    values = np.asarray(array, np.float64).ravel()
    values = np.pad(values, (0, -len(values) % 4099)).reshape(-1, 4099)
    projections = _generator("directions").standard_normal((3, 4099)) @ values.sum(axis=0)
    return [float(np.linalg.norm(values)), *projections.tolist()]


def weight_changes(before, after):
    """The `summary` of what training did to each top-level module of a method's state."""
    modules = {}
    for name in sorted(before.keys() - {"identities"}):
        modules.setdefault(name.split(".")[1], []).append((after[name] - before[name]).ravel())
    return {module: summary(np.concatenate(changes)) for module, changes in modules.items()}


def stand_in_for_dropout(module, x):
    """Replaces the `forward` of dropout layers. It draws nothing, yet their places and rates still count."""
    return x * (1 - (module.p if hasattr(module, "p") else module.drop_prob)) if module.training else x
