"""TIFF files. tifffile gives grey and RGB samples exactly, in any type, layout and compression."""

from collections.abc import Iterator, Sequence

import numpy as np
import PIL.Image
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from reidbench.data.io.infrared import has_equal_channels
from reidbench.data.io.raster import ORIENTATION_TAG, File, Raster, pillow_raster, require_size, upright
from reidbench.errors import UserError

_CHANNELS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_PHOTOMETRIC_TAG = 262
_MOST_PAGES_COUNTED = 10_000


def read_tiff(path: File, *, as_mask: bool) -> Raster:
    """Read the first page that is not a thumbnail."""
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages[:_MOST_PAGES_COUNTED]]
        if not pages:
            raise ValueError("it is damaged")
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
        page = pages[0]
        require_size(page.imagelength, page.imagewidth)
        if page.is_tiled:
            require_size(page.tilelength * page.tiledepth, page.tilewidth)
        ends = (start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > tiff.filehandle.size:
            raise ValueError("it is cut short")
        if _holds_plain_samples(page):
            return _samples(page)._replace(frames=len(pages))
    # Given a path, Pillow would map the file into memory, which scrambles a turned image.
    with open(path, "rb") as file, PIL.Image.open(file, formats=("TIFF",)) as picture:
        picture.seek(page.index)
        return pillow_raster(picture, as_mask=as_mask)._replace(frames=len(pages))


def read_pages(path: File, indices: Sequence[int]) -> Iterator[Raster]:
    """Read these pages of a stack of frames."""
    with tifffile.TiffFile(path) as tiff:
        for index in indices:
            page = tiff.pages[index].aspage()
            require_size(page.imagelength, page.imagewidth)
            if not _holds_plain_samples(page):
                raise UserError("its pages are not plain grey or RGB. Export them as a folder of frames.")
            yield _samples(page)


def _holds_plain_samples(page: tifffile.TiffPage) -> bool:
    """Whether tifffile gives grey or RGB values. Pillow converts the rest, such as palette and CMYK."""
    if page.photometric not in _CHANNELS:
        return False
    if page.bitspersample == 8:
        is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        return not is_jpeg and EXTRASAMPLE.ASSOCALPHA not in page.extrasamples
    return page.bitspersample > 8


def _samples(page: tifffile.TiffPage) -> Raster:
    channels = _CHANNELS[PHOTOMETRIC(page.photometric)]
    if page.imagedepth > 1 or page.samplesperpixel > 4 or page.dtype is None or page.dtype.kind not in "uif":
        raise UserError(f"it holds {page.dtype} of shape {page.shape}, not one image. Save one band of it.")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        import imagecodecs  # noqa: F401  # so that its absence is named as the cause
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples in each)
    samples = np.concatenate(list(planes), axis=-1)
    samples = upright(samples, page.tags.valueof(ORIENTATION_TAG))
    alpha = None
    if samples.shape[2] == channels + 1 and (channels == 3 or any(page.extrasamples)):
        samples, alpha = samples[..., :-1], samples[..., -1]
    if samples.shape[2] != channels and not has_equal_channels(samples):
        raise UserError(f"it has {samples.shape[2]} bands, and does not say which is the image. Save one.")
    values = samples if channels == 3 else samples[..., 0]
    # Many writers of raw counts leave the tag out, and mean no inversion by that.
    says_so = _PHOTOMETRIC_TAG in page.tags or page.bitspersample == 8
    if page.photometric == PHOTOMETRIC.MINISWHITE and says_so and values.dtype.kind == "u":
        values = (2**page.bitspersample - 1) - values
    return Raster(values, alpha)
