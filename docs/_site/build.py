"""Build the manual and the leaderboards as a site, in site/. Any broken link or other warning is an error.

The pages are written for GitHub. This copies them and the files that they link to outside docs/, fills in
the two generated reference pages, adds the navigation to mkdocs.yml, and runs Zensical on the copy.
"""

import json
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import reidbench

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
SECTIONS = {
    "get-started": "Get started",
    "how-to": "How-to",
    "reference": "Reference",
    "results": "Results",
    "contributing": "Contributing",
}
# Pages from outside docs/, by their path in the repository. A README would take the place of index.html.
OUTSIDE_PAGES = {"README.md": "about.md", "CHANGELOG.md": "changelog.md"}
PUBLIC_MODULES = [
    "reidbench.dropin",
    "reidbench.dropin.saai",
    "reidbench.dropin.idkl",
    "reidbench.methods",
    "reidbench.training",
    "reidbench.training.backbones",
    "reidbench.training.losses",
]
BOARDS_PAGE, BOARDS_README = "leaderboards/index.html", "leaderboards/README.md"
LINK_TO_BOARDS = re.compile(r"(?<=leaderboards/)README\.md(?:#([\w-]+))?(?=\))")
ADDRESS_PLACEHOLDER = re.compile(r"(?<=git clone )URL\b|(?<=git\+)URL\b")
# A browser starts no worker from a file, so the search's worker is started from its source text.
WORKER_SCRIPT = "_site/worker.js"
WORKER_FROM_TEXT = """if (location.protocol === "file:") {
  window.Worker = class extends Worker {
    constructor() { super(URL.createObjectURL(new Blob([%s]))); }
  };
}
"""
LINK_OUT_OF_BOARDS = re.compile(r'(?<=href=")\.\./[^"#]+')
POINTER_TO_ARGUMENTS = re.compile(r"(?<=described in )<code>(reidbench\.\w+)</code>")
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
COMMANDS = """
::: mkdocs-click
    :module: reidbench.cli
    :command: main
    :prog_name: reidbench
    :depth: 1
    :style: plain
"""


def site_path(path: str) -> str:
    """Return where a file of the repository lies among the site's sources."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    if path == BOARDS_README:
        return BOARDS_PAGE
    if path.startswith("leaderboards/") or path in OUTSIDE_PAGES:
        return OUTSIDE_PAGES.get(path, path)
    return f"source/{path}.txt"  # so that a browser shows it


def linked_path(page: str, link: str) -> str:
    """Return the repository path that a relative link on a page points to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def links_on(page: str) -> list[str]:
    text = (ROOT / page).read_text(encoding="utf-8")
    return [linked_path(page, link) for link in RELATIVE_LINK.findall(text)]


def paths(folder: Path, pattern: str) -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in folder.rglob(pattern) if path.is_file())


def repository_address() -> str | None:
    """Return the repository's address, which the workflow that publishes the site knows."""
    server, name = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
    return f"{server}/{name}" if server and name else None


def board_anchor(heading_anchor: str) -> str:
    """Return the anchor on the leaderboard page for the anchor of a heading in its README."""
    readme = (ROOT / BOARDS_README).read_text(encoding="utf-8")
    for title, slug in re.findall(r"^### (.*)\n(?:(?!#).*\n)*?\[CSV\]\(tables/(.*?)\.csv\)", readme, re.M):
        if re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") == heading_anchor:
            return slug
    return heading_anchor


def navigation() -> list[dict]:
    """List each section's pages: first those that the front page links to, in its order, then the rest."""
    linked = links_on("docs/README.md")
    sections: dict[str, list] = {}
    for folder, title in SECTIONS.items():
        pages = paths(DOCS / folder, "*.md")
        ordered = dict.fromkeys([page for page in linked if page in pages] + pages)
        sections[title] = [site_path(page) for page in ordered]
    home = [{"Contents": "README.md"}, {"About reidbench": "about.md"}, "changelog.md"]
    tabs = [
        {"Home": home},
        *({title: pages} for title, pages in sections.items()),
        {"Leaderboards": BOARDS_PAGE},
    ]
    return [*tabs, {"Repository": address}] if (address := repository_address()) else tabs


def public_names(module_name: str) -> list[str]:
    """Return a module's `__all__`, or else the names without an underscore that it defines itself."""
    module = import_module(module_name)
    defined = [
        name for name, value in vars(module).items() if getattr(value, "__module__", "") == module_name
    ]
    return sorted(getattr(module, "__all__", [name for name in defined if not name.startswith("_")]))


def result_types() -> list[str]:
    """Return the classes that the public functions return, each by a path at which it can be found."""
    found = {}
    for function in (getattr(reidbench, name) for name in reidbench.__all__ if name.islower()):
        for name in re.findall(r"\b[A-Z]\w+", str(function.__annotations__["return"])):
            home = getattr(function.__globals__.get(name), "__module__", "")
            if home.startswith("reidbench.") and name not in reidbench.__all__:
                found[name] = f"{function.__module__}.{name}"
    return [found[name] for name in sorted(found)]


def python_api() -> str:
    """Return mkdocstrings directives for all the public names."""
    names = sorted(reidbench.__all__)
    functions = [f"::: reidbench.{name}" for name in names if name.islower()]
    classes = [f"::: reidbench.{name}" for name in names if not name.islower()]
    blocks = ["## Functions", *functions, "## Classes", *classes, "## What the functions return"]
    blocks += [f"::: {path}\n    options: {{show_root_full_path: false}}" for path in result_types()]
    for name in PUBLIC_MODULES:
        blocks += [f"## `{name}`", *(f"::: {name}.{member}" for member in public_names(name))]
    return "\n\n".join(blocks)


def for_the_site(page: str) -> str:
    """Return a page with its links pointed at the site's files, and its generated parts filled in."""
    folder = posixpath.dirname(site_path(page)) or "."
    text = (ROOT / page).read_text(encoding="utf-8")
    text = LINK_TO_BOARDS.sub(
        lambda link: "index.html" + (f"#{board_anchor(link[1])}" if link[1] else ""), text
    )
    text = RELATIVE_LINK.sub(
        lambda link: posixpath.relpath(site_path(linked_path(page, link[0])), folder), text
    )
    text = ADDRESS_PLACEHOLDER.sub(repository_address() or "URL", text)
    text = text.replace("<!-- generated: commands -->", COMMANDS)
    return text.replace("<!-- generated: functions and classes -->", python_api())


def boards_page() -> str:
    """Return the leaderboard page, with its links to the repository's pages pointed at the site's."""

    def built(link: re.Match[str]) -> str:
        source = site_path(linked_path(BOARDS_PAGE, link[0]))
        return "../" + re.sub(r"\.md$", ".html", source.replace("README.md", "index.md"))

    return LINK_OUT_OF_BOARDS.sub(built, (ROOT / BOARDS_PAGE).read_text(encoding="utf-8"))


def copy_sources(target: Path) -> None:
    """Copy the pages, the leaderboards, the style sheet and every file that a page links to."""
    pages = [*OUTSIDE_PAGES, *paths(DOCS, "*.md")]
    # Zensical names the page that links to a missing file.
    linked = [path for page in pages for path in links_on(page) if (ROOT / path).exists()]
    boards = [path for path in paths(ROOT / "leaderboards", "[!.]*") if not path.endswith(".md")]
    for path in {*pages, *linked, *boards, *paths(DOCS, "*.css")} - {BOARDS_README}:
        copy = target / site_path(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path in pages:
            copy.write_text(for_the_site(path), encoding="utf-8")
        elif path == BOARDS_PAGE:
            copy.write_text(boards_page(), encoding="utf-8")
        else:
            shutil.copyfile(ROOT / path, copy)


def is_worth_finding(item: dict) -> bool:
    """The changelog and the members of classes are left out, since they would bury the explanations."""
    page = item["location"].partition("#")[0]
    is_member = page == "reference/python.html" and item["level"] > 3
    return page != "changelog.html" and not is_member


def finish_search(site: Path) -> None:
    """Trim the search's index, and make the search work when the site is opened from a folder."""
    index = json.loads((site / "search.json").read_text(encoding="utf-8"))
    index["items"] = list(filter(is_worth_finding, index["items"]))
    for item in index["items"]:
        if item["location"].startswith("reference/python.html#"):  # a function is found by its name
            item["text"] = ""
    (site / "search.json").write_text(json.dumps(index), encoding="utf-8")
    (site / "search.js").write_text(f"var __index = {json.dumps(index)};", encoding="utf-8")
    (worker,) = site.glob("assets/javascripts/workers/search*.js")
    script = WORKER_FROM_TEXT % json.dumps(worker.read_text(encoding="utf-8"))
    (site / WORKER_SCRIPT).write_text(script, encoding="utf-8")


def link_shared_arguments(page: Path) -> None:
    """Docstrings name the function that describes their other arguments. `help()` has no use for a link."""
    text = POINTER_TO_ARGUMENTS.sub(r'<a href="#\1">\g<0></a>', page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy_sources(Path(scratch, "docs"))
        settings = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
        added = f"nav: {json.dumps(navigation())}\nextra: {json.dumps({'polyfills': [WORKER_SCRIPT]})}\n"
        Path(scratch, "mkdocs.yml").write_text(f"{settings}\n{added}", encoding="utf-8")
        subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=scratch, check=True)
        finish_search(Path(scratch, "site"))
        link_shared_arguments(Path(scratch, "site/reference/python.html"))
        shutil.rmtree(ROOT / "site", ignore_errors=True)
        shutil.copytree(Path(scratch, "site"), ROOT / "site")


if __name__ == "__main__":
    main()
