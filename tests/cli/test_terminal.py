"""What reaches the terminal, whatever the names, the encoding and the memory."""

import io
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from rich.console import Console
from rich.text import Text

import reidbench
from reidbench import EmbeddingMethod
from reidbench._util.progress import notice, progress, status
from reidbench.cli import main
from reidbench.cli.output import PrintableOutput

NAME = "a\x1b]0;title\x07\x1b[31m\x9b2J\x08\u202eb"
SPELT = r"a\x1b]0;title\x07\x1b[31m\x9b2J\x08\u202eb"
RAW = set("\x1b\x07\x9b\x08\u202e")
TINY = [f"--data-option={text}" for text in ("identities=3", "pairs=12", "train_identities=2")]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def command_paths(command=main, path=()):
    yield path
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from command_paths(command.get_command(None, name), (*path, name))


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_characters_that_the_encoding_lacks_are_spelt_out(monkeypatch, encoding):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", file)
    for words in [("list", "agw"), ("list",), *((*path, "--help") for path in command_paths())]:
        main(words, standalone_mode=False)
    file.flush()
    assert rb"int (\u2265 1)" in file.buffer.getvalue()


@pytest.fixture
def manifest():
    rows = ["path,identity,modality,camera"]
    for number, modality in enumerate(["visible", "infrared"] * 2):
        PIL.Image.new("L", (8, 16), 50 * number).save(f"{number}.png")
        rows.append(f"{number}.png,{NAME}{number // 2},{modality},{NAME}")
    Path("m.csv").write_text("\n".join(rows), "utf-8")
    return ("m.csv", "--data-option", f"name={NAME}")


def test_names_are_spelt_out_in_text_and_exact_in_json(cli, manifest, recwarn):
    checked = cli("data", "check", *manifest).output
    scored = cli("run", "--method", "hog", "--protocol", "single-shot", "--data", *manifest).output
    assert SPELT in checked
    assert "Rank-1" in scored
    assert not RAW & set(checked + scored + "".join(str(warning.message) for warning in recwarn))
    assert json.loads(cli("data", "check", *manifest, "--json").stdout)["name"] == NAME


@pytest.mark.parametrize("words", [("data", "check"), ("list",), ("list", "hog"), ("run", "--set")])
def test_errors_spell_names_out(cli, words):
    result = cli(*words, NAME)
    assert result.exit_code
    assert SPELT in result.stderr


def test_notices_and_bars_spell_names_out_and_keep_their_colours(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys, "stderr", Terminal())
    notice(NAME)
    with progress("\x1b]0;title", 1) as advance:
        advance(1)
    shown = sys.stderr.getvalue()
    assert shown.startswith(SPELT)
    assert "\x1b]" not in shown
    assert "\x1b[35m" in shown  # the percentage


def test_a_terminal_keeps_bold_and_no_other_sequence():
    terminal = Terminal()
    Console(file=PrintableOutput(terminal), color_system="standard").print(Text("a\x1b[2Jb", "bold"))
    assert terminal.getvalue() == "\x1b[1ma\\x1b[2Jb\x1b[0m\n"


class Repetitive(EmbeddingMethod):
    def embed(self, images):
        for _ in range(2):
            notice("Mind the units.")
            status("Still going.")
        return np.ones((len(images), 2))


def test_each_command_says_a_notice_once(cli):
    for _ in range(2):
        said = cli("run", "--method", f"{__name__}:Repetitive", "--protocol", "paired", *TINY).stderr
        assert said.count("Mind the units.") == 1 < said.count("Still going.")


class Learner(Repetitive):
    def fit(self, train, val):
        pass


def test_each_seed_says_that_it_is_fitted(cli, tmp_path):
    data = '[[data]]\nname = "simulator"\noptions = { identities = 4, pairs = 8, train_identities = 4 }'
    methods = f'[[methods]]\nname = "{__name__}:Learner"'
    (tmp_path / "s.toml").write_text(f'format = 1\nprotocols = ["paired"]\nseeds = [0, 1]\n{data}\n{methods}')
    assert cli("suite", str(tmp_path / "s.toml")).stderr.count("Fitting Learner") == 2


@pytest.mark.parametrize(
    ("stream", "options", "is_shown"),
    [
        (Terminal, "", True),
        (Terminal, "--plot a.pdf", False),
        (Terminal, "--ranking a.pdf", False),
        (Terminal, "--plot a.pdf --format latex", True),
        (io.StringIO, "--plot a.pdf", True),
    ],
)
def test_a_figure_does_not_fill_the_terminal_with_its_table(monkeypatch, stream, options, is_shown):
    monkeypatch.setattr(reidbench, "table", lambda *_, **__: "the table")
    monkeypatch.setattr(sys, "stdout", stream())
    main(["table", "results", *options.split()], standalone_mode=False)
    assert sys.stdout.getvalue() == ("the table" if is_shown else "")


def fail_on_a_gpu():
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


class Greedy(EmbeddingMethod):
    by: str = "numpy"

    def embed(self, images):
        {
            "numpy": lambda: np.empty(1 << 60, np.uint8),
            "torch": lambda: torch.empty(1 << 60, dtype=torch.uint8),
            "opencv": lambda: cv2.resize(np.zeros((2, 2)), (1 << 28, 1 << 28)),
            "gpu": fail_on_a_gpu,
            "bug": lambda: torch.ones(2) @ torch.ones(3),
        }[self.by]()


GREEDY = ("run", "--method", f"{__name__}:Greedy", "--protocol", "paired", *TINY)


@pytest.mark.parametrize("by", ["numpy", "torch", "opencv", "gpu"])
def test_a_lack_of_memory_is_a_message(cli, by):
    result = cli(*GREEDY, "--set", f"by={by}")
    assert (result.exit_code, "Error: Out of memory" in result.stderr) == (1, True)


def test_a_plugins_bug_keeps_its_traceback(cli):
    with pytest.raises(RuntimeError, match="size"):
        cli(*GREEDY, "--set", "by=bug")
