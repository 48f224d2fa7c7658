import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import built
from reidbench import UserError
from reidbench._util.files import cache_folder
from reidbench.data.io.download import Remote
from reidbench.data.layouts import sysu
from reidbench.data.open import open_dataset
from reidbench.video import crop as video
from reidbench.video import m3svd


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `served` on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def served(address, names):
    return Remote(address, {n: hashlib.sha256(Path("served", n).read_bytes()).hexdigest() for n in names})


@pytest.fixture
def small_m3svd(server, tmp_path, monkeypatch):
    names = ["visible/clip.mp4", "infrared/clip.mp4"]
    for name in names:
        built.video(Path("served", name + ".avi")).rename(Path("served", name))
    Path("tracks").mkdir()
    Path("tracks/clip.txt").write_text("1,1,40,20,40,80\n2,1,40,20,40,80\n2,2,60,20,40,80\n")
    monkeypatch.setattr(m3svd, "VIDEOS", served(server, names))
    monkeypatch.setattr(m3svd, "TRACKS", tmp_path / "tracks")


def test_fetch_downloads_once_and_then_the_name_works(small_m3svd, cli):
    with pytest.raises(UserError, match="data fetch m3svd"):
        open_dataset("m3svd")
    assert cli("data", "fetch", "m3svd").exit_code == 0
    shutil.rmtree("served")
    assert cli("data", "fetch", "m3svd").exit_code == 0
    assert [entry.identity for entry in open_dataset("m3svd").entries[::2]] == [
        "walker1",
        "walker1",
        "walker2",
    ]


@pytest.mark.parametrize(("content", "message"), [(b"<html>", "SHA-256"), (None, "404")])
def test_a_bad_download_is_not_kept(small_m3svd, cli, content, message):
    file = Path("served/infrared/clip.mp4")
    file.write_bytes(content) if content else file.unlink()
    result = cli("data", "fetch", "m3svd")
    assert result.exit_code == 1
    assert message in result.output
    assert "--from" in result.output
    assert not list(cache_folder("data", "m3svd", "videos", "infrared").iterdir())


def test_the_fingerprint_follows_the_recipe_and_not_the_decoded_pixels(small_m3svd, monkeypatch):
    first = open_dataset("served")  # a local folder of the videos
    built.picture(Path(first.reader.file(first.entries[0].path)), "another decoder")
    assert open_dataset("m3svd").fingerprint == first.fingerprint
    monkeypatch.setattr(video, "MARGIN", 0.2)
    wider = open_dataset("served").fingerprint
    Path("tracks/clip.txt").write_text("1,1,41,20,40,80\n2,1,40,20,40,80\n2,2,60,20,40,80\n")
    assert len({first.fingerprint, wider, open_dataset("served").fingerprint}) == 3


def test_a_cached_manifest_that_has_lost_rows_is_refused(small_m3svd):
    manifest = open_dataset("served").reader.root / "manifest.csv"
    manifest.write_bytes(b"".join(manifest.read_bytes().splitlines(keepends=True)[:-2]))
    with pytest.raises(UserError, match="is damaged"):
        open_dataset("m3svd")


def test_fetched_sysu_draws_are_found(server, cli, monkeypatch):
    built.sysu(Path("served"))
    monkeypatch.setattr(sysu, "SPLIT_FILES", served(server, ["rand_perm_cam.mat"]))
    assert cli("data", "fetch", "sysu-split").exit_code == 0
    assert sysu.Sysu.official_draws(None)["1", "0006"].shape == (10, 2)


def test_the_pinned_hashes_are_those_of_the_real_split_files(shared, cli):
    assert cli("data", "fetch", "sysu-split", "--from", shared / "data" / "sysu-split").exit_code == 0
    assert sum(draws.shape[1] for draws in sysu.Sysu.official_draws(None).values()) == 45_863
