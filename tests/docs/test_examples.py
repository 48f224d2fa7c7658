"""Follow each page from top to bottom, word for word, in a folder of made-up inputs."""

import logging
import re
import shlex
import socket
import subprocess
import sys
from glob import glob
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from pages import INPUTS, PAGES, examples, inputs_file, page_setup
from safetensors.torch import save_file

from drawn import TINY_VAE
from fake_detector import use_fake_detector
from reidbench._util import registry
from reidbench._util.settings import Configurable
from reidbench.tasks.synthesis.synthesiser import Synthesiser
from reidbench.training import backbones

MODULE = re.compile(r"# (\w+\.py)\n(.*)", re.DOTALL)
HERE_DOCUMENT = re.compile(r"cat > (\S+) <<'END'\n(.*)END", re.DOTALL)

# The most that any method, translator or data set gets of a parameter of this name, even if that is None.
CEILINGS = {
    "identities": 4,
    "pairs": 12,
    "train_identities": 3,
    "val_identities": 2,
    "steps": 2,
    "g1_steps": 2,
    "g2_steps": 2,
    "vae_steps": 2,
    "batch": 2,
    "window": 32,
    "views": 2,
    "identities_per_batch": 2,
    "images_per_identity": 1,
}
# Added to a command, for sizes that are no parameters.
SMALLER = {"augment": ["--count", 3], "augment-study": ["--repeats", 1]}


@pytest.fixture
def tiny(monkeypatch):
    """Settings are checked as the page gives them, and then lowered, except while `tiny.active` is false."""
    configured = Configurable.configured.__func__
    tiny = SimpleNamespace(active=True)

    def lowered(cls, settings):
        if not tiny.active:
            return configured(cls, settings)
        asked = configured(cls, settings).parameters()
        ceilings = TINY_VAE if cls is Synthesiser else CEILINGS  # it refuses to draw blurs
        over = {name: most for name, most in ceilings.items() if asked.get(name, 0) not in range(most + 1)}
        return configured(cls, {**settings, **over})

    monkeypatch.setattr(Configurable, "configured", classmethod(lowered))
    return tiny


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    """Backbones get random weights, and the person detector is a stand-in."""

    def random_weights(name, *_):
        path = tmp_path_factory.getbasetemp() / f"{name}.safetensors"
        if not path.exists():
            torch.manual_seed(0)
            save_file(timm.create_model(name).state_dict(), path)
        return path

    monkeypatch.setattr(backbones, "download_weights", random_weights)
    use_fake_detector(monkeypatch.setattr)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"It looks up {host}."))


@pytest.fixture
def install(monkeypatch, tmp_path):
    """pip, into a folder that only this test sees. Whatever a page imports from there is forgotten too."""

    def pip_install(package):
        options = ["--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True)
        monkeypatch.syspath_prepend(tmp_path / "site")
        registry.registered.cache_clear()

    monkeypatch.setattr(sys, "path", list(sys.path))
    yield pip_install
    registry.registered.cache_clear()
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def logger_level():
    """A page may silence the logger."""
    logger = logging.getLogger("reidbench")
    level = logger.level
    yield
    logger.setLevel(level)


def to_run(page):
    """Each example's language and code, and the output that the page shows for it, if any."""
    skipped = tuple(page_setup(page).get("NOT_RUN", ()))
    return [
        (language, code, following if kind == "output" else "")
        for (language, code), (kind, following) in pairwise([*examples(page), ("", "")])
        if language != "output" and not code.startswith(skipped)
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if to_run(page)])
def test_a_reader_can_follow(page, cli, tiny, offline, install, monkeypatch, capsys):
    setup = page_setup(page)
    if "make" in setup:
        setup["make"](monkeypatch.setattr)
    names = {"__name__": "__main__"}
    for language, code, shown in to_run(page):
        tiny.active = not shown  # the figures on a page are those of the full size
        capsys.readouterr()
        printed = ""
        if file := MODULE.match(code) or HERE_DOCUMENT.match(code):
            Path(file[1]).write_text(file[2], encoding="utf-8")
        elif language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        else:
            match language, shlex.split(code, comments=True):
                case "sh", ["reidbench", command, *arguments]:
                    arguments = [found for word in arguments for found in sorted(glob(word)) or [word]]
                    result = cli(command, *arguments, *SMALLER.get(command, ()))
                    assert result.exit_code == 0, f"{code}\n{result.output}"
                    printed = result.stdout
                case "sh", ["pip", "install", "-e", package]:
                    install(package)
                case _:
                    pytest.fail(f"This example is neither run nor in NOT_RUN of {inputs_file(page)}:\n{code}")
        assert " ".join(shown.split()) in " ".join(printed.split()), f"{code}\nprinted\n{printed}"
    exec(setup.get("PROMISE", ""), names | {"Path": Path})


@pytest.mark.parametrize("page", [page for page in PAGES if inputs_file(page).exists()])
def test_the_exceptions_are_all_needed(page):
    setup, codes = page_setup(page), [code for _, code in examples(page)]
    assert [
        start for start in setup.get("NOT_RUN", ()) if not any(code.startswith(start) for code in codes)
    ] == []
    assert to_run(page) or not {"make", "PROMISE"} & set(setup)


def test_every_inputs_file_has_a_page():
    assert set(INPUTS.rglob("*.py")) <= {inputs_file(page) for page in PAGES}


def test_tables_of_commands_and_blocks_of_output_are_read():
    assert ("sh", "reidbench new my-method", "") in to_run("docs/reference/cli.md")
    assert any("Rank-1" in shown for _, _, shown in to_run("docs/get-started/first-run.md"))
