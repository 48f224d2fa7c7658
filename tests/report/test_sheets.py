import numpy as np
import PIL.Image

from reidbench import Image
from reidbench.data.open import open_images
from reidbench.report.pictures.drawing import Tile, save_sheet


def tile_colours(path):
    """The colours that cover at least a frame's worth of the sheet."""
    with PIL.Image.open(path) as sheet:
        return {colour for count, colour in sheet.getcolors(1 << 24) if count > 1000}


def test_infrared_tiles_share_one_scale(tmp_path):
    def sheet(*temperatures):
        tiles = [Tile(Image(np.full((32, 16), t, np.float32), "infrared", True)) for t in temperatures]
        save_sheet([tiles], tmp_path / "sheet.png")
        return tile_colours(tmp_path / "sheet.png")

    assert len(sheet(20, 25, 30)) == len(sheet(20, 20, 30)) + 1 == 4  # the page is white


def test_frames_gaps_and_odd_tiles(tmp_path):
    blue = Image(np.full((32, 16, 3), [0, 0, 255], np.uint8), "visible")
    sliver = Image(np.zeros((1, 900, 3), np.uint8), "visible")
    rows = [[Tile(blue, "$\\frac{ " * 500 + "\nZoë", "#00ff00"), None, Tile(sliver)], [Tile(blue)]]
    save_sheet(rows, tmp_path / "sheet.png", "Title")
    assert {(0, 0, 255), (0, 255, 0), (0, 0, 0)} <= tile_colours(tmp_path / "sheet.png")


def test_near_infrared_is_shown_as_its_file_stores_it(tmp_path):
    PIL.Image.new("RGB", (16, 32), (92, 90, 94)).save(tmp_path / "night.png")
    dataset = open_images([tmp_path / "night.png"], "infrared", {"infrared_tinted": True})
    save_sheet([[Tile(dataset.reader.image(dataset.entries[0]))]], tmp_path / "sheet.png")
    assert tile_colours(tmp_path / "sheet.png") == {(92, 90, 94), (255, 255, 255)}
