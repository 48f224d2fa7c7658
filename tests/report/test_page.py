"""The page in headless Chromium, at a phone's width, from a file and with no network."""

import html
import json
import os
import re
import shutil
import subprocess
from itertools import permutations

import pytest

import reidbench
from recorded import HOSTILE, changed, record
from reidbench.report.site import make_boards, site
from reidbench.report.table import fixed
from reidbench.runs.record import load_record

# Chrome comes first: on Ubuntu, AppArmor gives it a sandbox, and denies one to an ordinary user's Chromium.
CHROMIUM = next(filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="neither chromium nor google-chrome is on PATH")

LONG_NAME = "thermalgan (g1_width=16, generator_steps=150000, learning_rate=0.00025)"
NAMES = [*HOSTILE, 'it\'s "2"', "10", "9", LONG_NAME]
METHODS = ("Thumbnail", "Learner", "Constant")
PAIRED = {
    "paired": {"rank1": "Rank-1", "map": "mAP"},
    "open-set": {"dir_far10": "DIR@10%", "dir_far1": "DIR@1%"},
}
# A frame, since Chromium will not make a window as narrow as a phone.
DRIVER = """<!doctype html><meta charset="utf-8"><iframe width="390" height="800" srcdoc="PAGE"></iframe>
<pre></pre><script>
window.onload = async () => {
  const frame = document.querySelector("iframe").contentWindow;
  const within = (id) => (selector) => [...frame.document.getElementById(id).querySelectorAll(selector)];
  const all = within("simulator.multi-shot");
  const texts = (found) => found.map((one) => one.textContent);
  const names = () => texts(all(".reveal"));
  const seen = {names: names(), scripts: frame.document.scripts.length, pairs: {}, colours: []};
  all("thead button")[1].click();
  all("thead button")[1].click();
  seen.worstFirst = names();

  seen.closed = all(".scroll")[0].innerText;
  all(".reveal")[0].click();
  seen.open = all(".scroll")[0].innerText;
  Object.defineProperty(frame.navigator, "clipboard", {value: {writeText: (text) => (seen.copied = text)}});
  await all(".copy")[0].click();

  seen.hiddenHeadings = [...all("table")[0].querySelectorAll("thead button")].slice(1).reverse()
    .filter((button) => {
      button.focus({focusVisible: true});
      button.dispatchEvent(new frame.FocusEvent("focusin", {bubbles: true}));
      return button.getBoundingClientRect().left < all("thead th")[0].getBoundingClientRect().right;
    }).length;
  seen.brokenNumbers = [];
  const walker = frame.document.createTreeWalker(all("table")[0], NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) for (const number of walker.currentNode.data.matchAll(/\\d[\\d.]+/g)) {
    const range = frame.document.createRange();
    range.setStart(walker.currentNode, number.index);
    range.setEnd(walker.currentNode, number.index + number[0].length);
    const isName = walker.currentNode.parentNode.closest("th");
    if (isName && range.getClientRects().length > 1) seen.brokenNumbers.push(number[0]);
  }

  const paired = within("simulator.paired");
  const drawn = () => paired("polyline:not(.dim, .chance, .gap)").length;
  seen.curves = [drawn()];
  paired(".legend button").slice(1).forEach((button) => button.click());
  seen.curves.push(drawn());
  seen.picked = [...paired("select").map((select) => select.selectedIndex), paired(".gap").length];
  paired("input")[0].value = 2;
  paired("input")[0].dispatchEvent(new frame.Event("input"));
  const legend = paired(".legend > *").map((entry) => texts([...entry.children].slice(1)));
  seen.atRank3 = Object.fromEntries(legend);

  for (const protocol of ["paired", "open-set"]) {
    const board = within(`simulator.${protocol}`);
    const [first, second] = board("select"), rows = texts(board(".reveal"));
    for (const a of rows.keys()) for (const b of rows.keys()) {
      [first.selectedIndex, second.selectedIndex] = [a, b];
      second.dispatchEvent(new frame.Event("change"));
      seen.pairs[[protocol, rows[a], rows[b]].join()] = texts(board(".outcome"));
    }
    const colours = board(".legend button line").map((line) => line.getAttribute("stroke"));
    seen.colours.push(Object.fromEntries(rows.map((name, row) => [name, colours[row]])));
  }
  // After Back, a browser restores the menus with no change event.
  paired("select").forEach((menu, side) => (menu.selectedIndex = [2, 0][side]));
  frame.dispatchEvent(new frame.Event("pageshow"));
  await new Promise((resolve) => frame.setTimeout(resolve));
  const pairedRows = texts(paired(".reveal"));
  seen.restored = [pairedRows[2], pairedRows[0], texts(paired(".outcome"))];
  seen.bands = within("simulator.open-set")("polygon").length;
  seen.marks = [".point", ".dots circle"].map((kind) => frame.document.querySelectorAll(kind).length);
  seen.point = frame.document.querySelector(".scatter .legend .number").textContent;
  const scattered = frame.document.querySelector(".scatter").closest("section");
  seen.pointsTable = scattered.querySelector("table").innerText;
  seen.overflow = frame.document.documentElement.scrollWidth - frame.innerWidth;
  seen.requests = frame.performance.getEntriesByType("resource").length;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory, request):
    folder, kept = tmp_path_factory.mktemp("page"), request.config.rootpath / "leaderboards" / "records"
    records = [record("Constant"), *(changed(record(), name=name) for name in NAMES)]
    records += [record(method, protocol) for method in METHODS for protocol in PAIRED]
    for pattern in ("mean-image.translation.*.json", "detector.300+0.*.json"):
        records.append(load_record(next(kept.glob(pattern))))
    page = site(make_boards({"": records}))["index.html"]
    assert not re.search(r"\ssrc=|<link|@import|url\(", page)
    (driver := folder / "driver.html").write_text(DRIVER.replace("PAGE", html.escape(page)), encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
        "--virtual-time-budget=2000",
        f"--user-data-dir={folder / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shown = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", driver.as_uri()], capture_output=True, encoding="utf-8", timeout=120
    )
    printed = re.search(r"<pre>(\{.*\})</pre>", shown.stdout)
    assert printed, shown.stderr
    return json.loads(html.unescape(printed[1]))


def test_names_stay_text_and_rows_sort(seen):
    assert seen["names"] == [*sorted(NAMES), "Constant"] and seen["scripts"] == 1
    assert seen["worstFirst"][0] == "Constant"


def test_a_rows_command_opens_and_is_copied(seen):
    command = record("Constant").command
    assert command in seen["open"] and command not in seen["closed"] and seen["copied"] == command


def test_it_fits_a_phone_and_loads_nothing(seen):
    assert seen["overflow"] <= 0 and seen["requests"] == 0
    assert seen["hiddenHeadings"] == 0 and seen["brokenNumbers"] == []


def test_two_clicks_single_out_two_curves_and_compare_them(seen):
    assert seen["curves"] == [3, 2] and seen["picked"] == [1, 2, 1]
    rates = {method: f"{100 * record(method, 'paired').scores.cmc[2]:.1f}" for method in METHODS}
    assert seen["atRank3"] == rates | {"chance": rates["Constant"]}


def test_the_verdict_follows_menus_that_the_browser_restores(seen):
    a, b, verdicts = seen["restored"]
    assert verdicts and verdicts == seen["pairs"][f"paired,{a},{b}"]


def test_every_kind_of_chart_is_drawn_and_a_name_keeps_its_colour(seen):
    assert seen["marks"] == [1, 3] and seen["bands"] == 1
    assert seen["colours"][0] == seen["colours"][1] and len(set(seen["colours"][0].values())) == 3


def test_a_points_legend_has_the_digits_of_its_table(seen):
    assert set(seen["point"].split(", ")) <= set(seen["pointsTable"].split())


def test_every_pair_has_the_verdict_of_compare(seen):
    winners = set()
    for protocol, metrics in PAIRED.items():
        for a, b in permutations(METHODS, 2):
            shown = seen["pairs"][f"{protocol},{a},{b}"]
            for text, (metric, heading) in zip(shown, metrics.items(), strict=True):
                found = reidbench.compare(record(a, protocol), record(b, protocol), metric=metric)
                winner = {"a": a, "b": b}.get(found.better)
                verdict = (
                    f"{winner} is better in {heading}" if winner else f"No clear difference in {heading}"
                )
                figures = found.metrics[metric].difference, *found.metrics[metric].interval
                assert text.startswith(verdict)
                assert re.findall(r"-?\d+\.\d\d", text)[-3:] == [fixed(100 * figure, 2) for figure in figures]
                winners.add(found.better)
    assert winners == {"a", "b", None}
