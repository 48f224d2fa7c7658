import numpy as np
import PIL.Image
import pytest

from reidbench.data.image import pillow_resized
from reidbench.data.io.decode import read_image


@pytest.mark.parametrize("resample", ["lanczos", "bilinear"])
@pytest.mark.parametrize("modality", ["visible", "infrared"])
def test_a_file_is_resized_exactly_as_pillow_does(tmp_path, modality, resample):
    pixels = np.random.default_rng(0).integers(0, 256, (50, 21, 3), np.uint8)
    picture = PIL.Image.fromarray(pixels if modality == "visible" else pixels[..., 0])
    picture.save(tmp_path / "a.png")
    expected = np.array(picture.resize((24, 36), PIL.Image.Resampling[resample.upper()]))
    ours = pillow_resized(read_image(str(tmp_path / "a.png"), modality).pixels, (36, 24), resample)
    np.testing.assert_array_equal(ours, expected if modality == "visible" else expected / np.float32(255))


def test_finer_values_keep_their_precision():
    ours = pillow_resized(np.full((8, 4), 1.2345, np.float32), (16, 8))
    np.testing.assert_allclose(ours, 1.2345, rtol=1e-6)


def test_a_tinted_infrared_file_keeps_its_own_channels(tmp_path):
    pixels = np.random.default_rng(0).integers(100, 104, (8, 4, 3), np.uint8)
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(str(tmp_path / "a.png"), "infrared").as_stored(), pixels)
