import os
import subprocess
import sys
from pathlib import Path

import pytest

from reidbench import UserError
from reidbench._util import files

KILLED_WRITER = """
import os, pathlib
from reidbench._util.files import scratch_for
with scratch_for(pathlib.Path("a"), pathlib.Path()) as full, scratch_for(full, pathlib.Path()):
    full.write_text("half")
    os._exit(0)
"""
KILLED_INNER_WRITER = """
import os, pathlib
from reidbench._util.files import atomic_file
with atomic_file(pathlib.Path("a")) as outer, atomic_file(outer) as inner:
    inner.write_text("half")
    os._exit(0)
"""


def write_as_a_new_process(name):
    files._clear_leftovers.cache_clear()
    files.write_file(Path(name), "whole")


def test_only_the_leftovers_of_dead_writers_are_cleared():
    Path(".mine.partial").write_text("mine")
    with files.atomic_folder(Path("slow")) as alive:
        (alive / "first").touch()
        subprocess.run([sys.executable, "-c", KILLED_WRITER], check=True)
        assert len(list(Path().glob(".reidbench-*"))) == 3
        write_as_a_new_process("b")
        assert len(list(Path().glob(".reidbench-*"))) == 2, "an empty one is given time to be locked"
        for staging in Path().glob(".reidbench-*"):
            os.utime(staging, (0, 0))
        write_as_a_new_process("b")
    assert sorted(path.as_posix() for path in Path().rglob("*")) == [
        ".mine.partial",
        "b",
        "slow",
        "slow/first",
    ]


def test_the_leftovers_of_a_write_inside_another_are_cleared_at_once():
    subprocess.run([sys.executable, "-c", KILLED_INNER_WRITER], check=True)
    write_as_a_new_process("b")
    assert os.listdir() == ["b"]


def test_a_file_is_on_the_disk_before_it_takes_its_name(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_size, Path("a").exists())))
    files.write_file(Path("a"), "whole")
    assert seen == [(5, False)]


def test_a_file_system_without_locks_can_be_written(monkeypatch):
    def no_locks(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr("filelock.FileLock.acquire", no_locks)
    with files.atomic_folder(Path("slow")) as alive:
        (alive / "first").touch()
        write_as_a_new_process("b")
    assert Path("b").exists() and Path("slow/first").exists()


def test_a_failed_read_is_not_blamed_on_the_output():
    with pytest.raises(FileNotFoundError, match="input"), files.atomic_file(Path("output")):
        Path("input").read_bytes()


def test_the_current_folder_is_not_replaced_from_under_the_shell():
    with pytest.raises(UserError, match="current folder"), files.atomic_folder(Path()):
        pass


@pytest.mark.parametrize("hard_links", [True, False])
def test_of_two_writers_that_may_not_overwrite_only_the_first_succeeds(monkeypatch, hard_links):
    def no_links(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", no_links)
    with pytest.raises(UserError, match="Another command"), files.atomic_file(Path("a"), False) as slow:
        slow.write_text("slow")
        with files.atomic_file(Path("a"), False) as quick:
            quick.write_text("quick")
    assert Path("a").read_text() == "quick"


def test_a_folder_that_appears_just_before_the_rename_is_kept(monkeypatch):
    def rename_second(scratch, path):
        Path(path, "theirs").mkdir(parents=True)
        os.rename(scratch, path)

    monkeypatch.setattr(Path, "rename", rename_second)
    with pytest.raises(UserError, match="already exists"), files.atomic_folder(Path("a")):
        pass
    assert Path("a/theirs").exists()
