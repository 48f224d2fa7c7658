// What the reader can do: sort a table, open a row's command, compare two rows, and explore a chart.

function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const valueOf = (body) => {
    const cell = body.rows[0].cells[heading.cellIndex];
    return numeric ? cell.dataset.value : (cell.querySelector(".label") ?? cell).textContent;
  };
  const order = (a, b) => (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
  // Each row is a tbody, so that its provenance moves with it. Empty cells go last either way.
  const bodies = [...table.tBodies].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    return (a === "") - (b === "") || (descending ? order(b, a) : order(a, b));
  });
  table.append(...bodies);
}

function reveal(button) {
  const origin = button.closest("tbody").querySelector(".origin");
  origin.hidden = !origin.hidden;
  button.setAttribute("aria-expanded", !origin.hidden);
}

async function copyCommand(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served without HTTPS gets no clipboard.
    getSelection().selectAllChildren(command);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  const actions = { "thead th": sortBy, ".reveal": reveal, ".copy": copyCommand };
  for (const [selector, act] of Object.entries(actions)) {
    if (target.closest(selector)) act(target.closest(selector));
  }
});

// A browser counts what lies under the fixed first column as visible, and would leave the focus there.
document.addEventListener("focusin", ({ target }) => {
  const cell = target.closest("td, th");
  if (!cell?.cellIndex || !target.matches(":focus-visible")) return;
  const scroller = cell.closest(".scroll");
  const [focused, fixed, frame] = [cell, cell.parentNode.cells[0], scroller].map((box) => box.getBoundingClientRect());
  scroller.scrollLeft += Math.min(focused.left - fixed.right, Math.max(0, focused.right - frame.right));
});

// Not every browser opens a closed list when a link points into it.
function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const details = target?.closest("details");
  if (!details) return;
  details.open = true;
  target.scrollIntoView();
}
addEventListener("hashchange", openTarget);
openTarget();

/** The 95% interval of row a minus row b, and who is better. page.py says how the bounds are packed. */
function pairedTest(pair, a, b) {
  pair.table ??= new DataView(Uint8Array.from(atob(pair.bounds), (byte) => byte.charCodeAt(0)).buffer);
  const packed = (first, second) => pair.table.getInt16(2 * (first * pair.values.length + second), true);
  const [ahead, behind] = [packed(a, b), packed(b, a)];
  return {
    difference: pair.values[a] - pair.values[b],
    low: (ahead >> 1) / 100,
    high: -(behind >> 1) / 100,
    better: ahead & 1 ? a : behind & 1 ? b : null,
  };
}

function outcome(names, pair, a, b) {
  const { difference, low, high, better } = pairedTest(pair, a, b);
  const reach = 1.15 * Math.max(-low, high, 0.01);
  const at = scale(-reach, reach, 0, 100);
  const verdict = better === null
    ? `No clear difference in ${pair.heading}.`
    : `${names[better]} is better in ${pair.heading}, by ${fixed(Math.abs(difference), 2)} points.`;
  return element(
    "div",
    { class: better === null ? "outcome" : "outcome clear" },
    element("b", {}, verdict),
    element(
      "span",
      { class: "gauge", "aria-hidden": true },
      element("i", { style: `left: ${at(low)}%; right: ${100 - at(high)}%` }),
      element("u", { style: `left: ${at(difference)}%` }),
    ),
    element("small", {}, `A − B: ${fixed(difference, 2)} (paired 95% interval ${fixed(low, 2)} to ${fixed(high, 2)})`),
  );
}

function swatch([stroke, dash]) {
  const line = element("svg:line", { x1: 0, x2: 24, y1: 4, y2: 4, stroke, "stroke-dasharray": DASHES[dash] });
  return element("svg:svg", { width: 24, height: 8, "aria-hidden": true }, line);
}

function setUp(section) {
  const board = JSON.parse(section.dataset.board);
  const { chart, names, styles, pairs } = board;
  const [plot, legend, slider] = [".plot", ".legend", "input"].map((selector) => section.querySelector(selector));
  const selects = [...section.querySelectorAll("select")];
  const view = { width: 0, picked: new Set(), lit: null, cursor: chart.start };

  const entry = (tag, attributes, mark, name) =>
    element(tag, attributes, mark, element("span", {}, name), element("span", { class: "number" }));
  const buttons = names.map((name, row) => {
    const disc = () => element("span", { class: "disc", style: `background: ${styles[row][0]}` }, row + 1);
    const button = entry("button", { type: "button" }, chart.kind === "curves" ? swatch(styles[row]) : disc(), name);
    button.onclick = () => toggle(row);
    button.onpointerenter = ({ pointerType }) => update({ lit: pointerType === "mouse" ? row : null });
    button.onpointerleave = () => update({ lit: null });
    return button;
  });
  const chance = entry("div", {}, swatch(["currentColor", 2]), "chance");

  function update(changes) {
    Object.assign(view, changes);
    if (view.width) plot.replaceChildren(...{ curves, scatter, dots }[chart.kind](board, view));
    buttons.forEach((button, row) => {
      button.setAttribute("aria-pressed", view.picked.has(row));
      const values = chart.rows[row];
      if (slider) button.lastChild.textContent = fixed(values[view.cursor], 1);
      else if (legend) button.lastChild.textContent = values.map((value, axis) => fixed(value, chart.digits[axis])).join(", ");
    });
    if (!slider) return;
    const reading = chart.reading.replace("{}", Number(chart.x[view.cursor].toPrecision(2)));
    slider.value = view.cursor;
    slider.previousSibling.textContent = reading;
    slider.setAttribute("aria-valuetext", reading);
    chance.lastChild.textContent = fixed(chart.chance[view.cursor], 1);
  }

  function compare() {
    const [a, b] = selects.map((select) => select.selectedIndex);
    const outcomes = a === b ? ["Pick two different rows."] : pairs.map((pair) => outcome(names, pair, a, b));
    section.querySelector(".outcomes").replaceChildren(...outcomes);
  }

  function toggle(row) {
    if (!view.picked.delete(row)) view.picked.add(row);
    const picked = [...view.picked];
    if (picked.length === 2 && picked.every((row) => row < selects[0]?.length)) {
      selects.forEach((select, side) => (select.selectedIndex = picked[side]));
      compare();
    }
    update();
  }

  selects.forEach((select, side) => {
    select.append(...pairs[0].values.map((_, row) => new Option(`#${row + 1} ${names[row]}`)));
    select.selectedIndex = side;
    select.onchange = () => {
      compare();
      update({ picked: new Set(selects.map((menu) => menu.selectedIndex)) });
    };
  });
  // After Back, a browser may restore the controls without any event. What is shown must follow them.
  function followControls() {
    if (selects.length) compare();
    if (slider) update({ cursor: slider.valueAsNumber });
  }
  addEventListener("pageshow", () => setTimeout(followControls));
  followControls();
  if (legend) {
    legend.append(...buttons, ...(slider ? [chance] : []));
    section.querySelector(".all").onclick = () => update({ picked: new Set() });
  }
  if (slider) {
    slider.oninput = () => update({ cursor: slider.valueAsNumber });
    plot.onpointermove = plot.onpointerdown = ({ clientX }) => {
      const [x, at] = [curveScale(chart, view.width), clientX - plot.getBoundingClientRect().left];
      const distances = chart.x.map((value) => Math.abs(x(value) - at));
      const cursor = distances.indexOf(Math.min(...distances));
      if (cursor !== view.cursor) update({ cursor });
    };
  }
  const fit = () => plot.clientWidth !== view.width && update({ width: plot.clientWidth });
  addEventListener("resize", fit);
  return fit;
}

// All boards are filled before any is measured, so that the page is laid out few times.
[...document.querySelectorAll("[data-board]")].map(setUp).forEach((fit) => fit());
