import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from pages import PAGES, ROOT, tokens


def links(page):
    children = (child for token in tokens(page) for child in token.children or ())
    return [
        urlsplit(target) for child in children if (target := child.attrGet("href") or child.attrGet("src"))
    ]


def anchors(page):
    """As GitHub makes them from the headings."""
    titles = (inner.children for token, inner in pairwise(tokens(page)) if token.type == "heading_open")
    texts = ("".join(child.content for child in title).lower() for title in titles)
    return {re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts}


def target(page, link):
    return ((ROOT / page).parent / unquote(link.path) if link.path else ROOT / page).resolve()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_their_anchors_resolve(page):
    def resolves(link):
        path = target(page, link)
        return path.exists() and (not link.fragment or unquote(link.fragment) in anchors(path))

    assert [link.geturl() for link in links(page) if not link.scheme and not resolves(link)] == []


def test_the_readme_lists_every_page():
    listed = {target("README.md", link) for link in links("README.md")}
    assert [
        page for page in PAGES if page.startswith("docs/") and (ROOT / page).resolve() not in listed
    ] == []
