"""Galleries of videos, and of images that a manifest puts in tracks."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

import reidbench
from fake_detector import FakeDetector, use_fake_detector
from figures import save_figure
from reidbench import UserError
from reidbench._util.files import cache_folder
from reidbench.data.io.decode import read_image
from reidbench.tasks.search.results import clock
from reidbench.video.read import open_footage
from reidbench.video.video_file import VideoFile
from toy_methods import CALLS, Thumbnail
from walkers import BLUE, RATE, RED, SIZE, Walker, film

METHOD = "toy_methods:Thumbnail"
THIN = Walker(RED, 20, 3, top=20, size=(12, 50), frames=range(1, 25))
STOUT = Walker(BLUE, 200, -3, top=90, size=(30, 50), frames=range(13, 37))
STOUT_BOX = STOUT.box(20, 0)[2:]


class Clips(Thumbnail):
    def embed_clips(self, clips):
        return np.stack([Thumbnail.embed(self, clip).mean(axis=0) for clip in clips])


def frames(video):
    return [frame.pixels for frame in open_footage(Path(video)).frames()]


def write_video(path, pictures):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), RATE, SIZE)
    for picture in pictures:
        writer.write(picture)
    writer.release()


@pytest.fixture
def hall(monkeypatch):
    """Two videos of a thin walker and a stout one, and a photo of both."""
    use_fake_detector(monkeypatch.setattr)
    film("hall", (THIN, STOUT))
    PIL.Image.fromarray(frames("hall_ir.avi")[19]).save("photo.png")


def find(gallery, method=METHOD, **options):
    return reidbench.search(method, "photo.png", gallery, box=STOUT_BOX, **options)


def assert_is(walker, match):
    assert match.start == pytest.approx((walker.frames[0] - 1) / RATE, abs=0.4)
    assert match.end == pytest.approx((walker.frames[-1] - 1) / RATE, abs=0.4)
    assert match.start <= match.time <= match.end
    assert match.time == pytest.approx((match.frame - 1) / RATE, abs=1e-3)
    assert match.box == pytest.approx(walker.box(match.frame, 0)[2:], abs=3)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("method", [METHOD, "toy_methods:General", Clips])
def test_each_track_is_one_match_with_its_times_and_box(hall, method, approximate):
    stout, thin = find("hall_ir.avi", method, approximate=approximate)
    assert_is(STOUT, stout)
    assert_is(THIN, thin)


def test_a_folder_may_mix_thermal_and_colour_videos_with_images(cli, hall):
    save_figure("all/more/crop.png", "other")
    for name in ("hall.avi", "hall_ir.avi"):
        shutil.move(name, "all")
    command = ("search", "photo.png", "--person", 2, "--gallery", "all", "--method", METHOD)
    first = cli(*command, "--json")
    assert (
        "colour video all/hall.avi: 2" in first.stderr and "thermal video all/hall_ir.avi: 2" in first.stderr
    )
    matches = json.loads(first.stdout)["matches"]
    assert sorted(m["match"] for m in matches) == [
        *["all/hall.avi"] * 2,
        *["all/hall_ir.avi"] * 2,
        "all/more/crop.png",
    ]
    assert all(({"start", "end", "box"} <= m.keys()) == m["match"].endswith(".avi") for m in matches)
    assert ",".join(map(str, matches[0]["box"])) in cli(*command).stdout


def test_an_indexed_video_is_not_opened_again_for_any_method(hall, monkeypatch):
    first = find("hall_ir.avi")
    shutil.move("hall_ir.avi", "renamed.avi")
    monkeypatch.setattr(VideoFile, "__init__", None)
    FakeDetector.calls = 0
    assert [m._replace(match="hall_ir.avi") for m in find("renamed.avi", picture="found.png")] == first
    assert_is(STOUT, find("renamed.avi", "toy_methods:General")[0])
    assert FakeDetector.calls == 0


def test_adding_a_video_describes_only_that_video(hall):
    find("hall_ir.avi")
    film("yard", (STOUT,))
    CALLS.clear()
    assert len(find(["hall_ir.avi", "yard_ir.avi"])) == 3
    assert sum(count for _, count in CALLS) == 1 + 6  # the probe and one track


def test_a_changed_video_is_indexed_again(hall):
    find("hall_ir.avi")
    film("hall", (THIN,))
    (match,) = find("hall_ir.avi")
    assert_is(THIN, match)


def test_without_the_cache_the_result_is_the_same_and_no_work_is_kept(hall):
    without = find("hall_ir.avi", cache=False, picture="found.png")
    assert not list(cache_folder().rglob("*.safetensors"))
    assert without == find("hall_ir.avi")


def test_a_grey_probe_must_name_its_modality_for_a_colour_video(hall, caplog):
    PIL.Image.open("photo.png").convert("L").save("photo.png")
    with pytest.raises(UserError, match="--probe-modality infrared"):
        find("hall.avi")
    assert len(find("hall.avi", probe_modality="infrared")) == 2 and "Grey probes" not in caplog.text
    find(["hall.avi", "hall_ir.avi"])
    assert "Grey probes" in caplog.text and "part colour and part thermal" in caplog.text


def test_unscaled_counts_are_mentioned_in_each_search(hall, caplog):
    Path("counts").mkdir()
    for number, frame in enumerate(frames("hall_ir.avi")):
        cv2.imwrite(f"counts/{number:03}.png", frame[..., 0].astype("u2") * 20 + 7000)
    for _ in range(2):
        caplog.clear()
        find("counts", frame_rate=RATE)
        assert "16-bit counts" in caplog.text


def test_false_colour_is_not_taken_for_a_colour_video(hall):
    write_video(
        "false.avi", (cv2.applyColorMap(frame, cv2.COLORMAP_INFERNO) for frame in frames("hall_ir.avi"))
    )
    with pytest.raises(UserError, match="--palette inferno"):
        find("false.avi")
    assert_is(STOUT, find("false.avi", palette="inferno")[0])


def test_a_folder_of_frames_is_a_video_if_it_has_a_rate(hall, caplog):
    Path("frames").mkdir()
    for number, frame in enumerate(frames("hall_ir.avi")):
        PIL.Image.fromarray(frame[..., 0].astype("u2") * 257).save(f"frames/{number}.png")
    find("frames")
    assert "give --frame-rate" in caplog.text
    assert_is(STOUT, find("frames", frame_rate=RATE)[0])


def test_a_bad_video_is_refused_before_any_is_indexed(hall):
    Path("z.mp4").write_bytes(b"nothing")
    with pytest.raises(UserError, match=r"z\.mp4"):
        find(["hall_ir.avi", "z.mp4"])
    assert FakeDetector.calls == 0


def test_a_video_of_nobody_is_refused_only_if_it_is_alone(hall):
    film("empty", ())
    for _ in range(2):
        with pytest.raises(UserError, match="No person is found"):
            find("empty_ir.avi")
    assert len(find(["empty_ir.avi", "hall_ir.avi"])) == 2


@pytest.fixture
def imported():
    """Three tracks of twelve frames, as `data import` leaves them."""
    rows = ["path,identity,modality,track,time,pair"]
    for person in "abc":
        for frame in range(12):
            for modality in ("visible", "infrared"):
                save_figure(f"set/{modality}/{person}{frame}.png", person, f"{modality} {frame}")
                rows.append(f"{modality}/{person}{frame}.png,{person},{modality},{person},{10 + frame / 2},")
    Path("set/manifest.csv").write_text("\n".join(rows))
    save_figure("set/review/sheet.png", "sheet")
    return "set/visible/b3.png"


def unit(paths, modality):
    mean = Thumbnail().embed([read_image(path, modality) for path in paths]).mean(axis=0, dtype=float)
    return mean / np.linalg.norm(mean)


def distance(probe, frames):
    return 1 - unit([probe], "visible") @ unit(frames, "infrared")


@pytest.mark.parametrize("gallery", ["set", "set/infrared", "set/manifest.csv", ".", ["set", "set/infrared"]])
def test_a_manifests_tracks_are_pooled_by_the_mean_of_six_frames(imported, gallery):
    matches = reidbench.search(METHOD, imported, gallery)
    assert matches[0].track == "b" and len(matches) == 3
    for match in matches:
        six = [f"set/infrared/{match.track}{frame}.png" for frame in range(0, 12, 2)]
        assert match.distance == pytest.approx(distance(imported, six), abs=1e-5)
        assert match.match == min(six, key=lambda frame: distance(imported, [frame]))
        assert (match.start, match.end, match.box) == (10, 15.5, None)


def test_beside_single_images_a_track_has_the_distance_of_its_best_frame(imported):
    save_figure("set/infrared/new.png", "new")
    by_track = {match.track: match for match in reidbench.search(METHOD, imported, "set")}
    expected = min([distance(imported, [f"set/infrared/a{frame}.png"]) for frame in range(0, 12, 2)])
    assert by_track["a"].distance == pytest.approx(expected, abs=1e-5)
    assert by_track[None].match == "set/infrared/new.png"


def test_images_can_be_listed_singly_or_in_colour(imported):
    assert len(reidbench.search(METHOD, imported, "set", every_image=True, top=99)) == 36
    assert "visible/b" in reidbench.search(METHOD, imported, "set", gallery_modality="visible")[0].match


def test_a_folders_own_manifest_must_be_readable(imported):
    Path("set/manifest.reidbench.json").write_text("{")
    with pytest.raises(UserError, match="not valid JSON"):
        reidbench.search(METHOD, imported, "set")


def test_a_manifest_that_lacks_a_column_is_named(imported, caplog):
    manifest = Path("set/manifest.csv")
    manifest.write_text(manifest.read_text().replace("identity", "notes"))
    assert len(reidbench.search(METHOD, imported, "set/infrared", top=99)) == 36
    assert "manifest.csv is not used" in caplog.text


def test_deleting_a_listed_image_leaves_the_tracks(imported, caplog):
    Path("set/infrared/a0.png").unlink()
    assert len(reidbench.search(METHOD, imported, "set/infrared")) == 3
    assert "no such file: infrared/a0.png" in caplog.text


def test_times_read_as_a_video_player_shows_them():
    times = [0, 59.97, 123.44, 3723.4, 1_700_000_000]
    assert list(map(clock, times)) == ["0:00.0", "1:00.0", "2:03.4", "1:02:03.4", "2023-11-14 22:13:20"]


@pytest.mark.parametrize("method", [Thumbnail, "toy_methods:General", Clips])
def test_the_protocol_later_ranks_whole_tracks_as_a_search_does(method):
    """Colour and thermal come from two cameras here, so no track is cut."""
    rows = ["path,identity,modality,camera,track,time"]
    for number, person in enumerate("abcdefgh"):
        # Probes that resemble nobody give ranks all over the gallery.
        save_figure(f"set/probes/{person}.png", f"probe {person}")
        rows.append(f"probes/{person}.png,{person},visible,gate,1,0")
        for frame in range(3 + number):
            save_figure(f"set/infrared/{person}{frame}.png", person, frame)
            rows.append(f"infrared/{person}{frame}.png,{person},infrared,hall,{person},{frame}")
    Path("set/manifest.csv").write_text("\n".join(rows))
    matches = reidbench.search(method, "set/probes", "set/manifest.csv", probe_modality="visible")
    ranks = [match.rank for match in matches if Path(match.probe).stem == match.track]
    assert len(set(ranks)) > 2
    assert reidbench.run(method, "later", data="set").record.scores.trials[0].match_ranks.tolist() == ranks
