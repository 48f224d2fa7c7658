// Draw each kind of chart as a list of SVG elements. A view is {width, picked, lit, cursor}: see page.js.

const DASHES = ["none", "9 4", "3 3"];

function element(tag, attributes = {}, ...children) {
  const isSvg = tag.startsWith("svg:");
  const made = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children); // strings become text, never markup
  return made;
}

const label = (x, y, text, kind = "") => element("svg:text", { x, y, class: kind }, String(text));
const rule = (x1, y1, x2, y2, kind = "grid") => element("svg:line", { x1, y1, x2, y2, class: kind });
const scale = (low, high, from, to) => (value) => from + ((to - from) * (value - low)) / (high - low || 1);
const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

/** About `count` round steps that cover the values. */
function roundTicks(values, count) {
  const [low, high] = extent(values);
  const rough = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const last = Math.ceil(high / step - 1e-9);
  const first = Math.min(Math.floor(low / step + 1e-9), last > 0 ? last - 1 : last);
  const length = Math.max(2, last - first + 1);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

const tickScale = (ticks, from, to) => scale(ticks[0], ticks.at(-1), from, to);

function plotArea(width) {
  const height = Math.min(400, Math.max(270, 0.55 * width));
  return { width, height, left: 38, right: width - 14, top: 30, bottom: height - 44 };
}

function withAxes(chart, area, [xTicks, x], [yTicks, y], marks) {
  return element(
    "svg:svg",
    { width: area.width, height: area.height },
    ...xTicks.flatMap((tick) => [rule(x(tick), area.top, x(tick), area.bottom), label(x(tick), area.bottom + 16, tick, "middle")]),
    ...yTicks.flatMap((tick) => [rule(area.left, y(tick), area.right, y(tick)), label(area.left - 6, y(tick) + 4, tick, "end")]),
    label(area.width / 2, area.height - 6, chart.x_label, "middle"),
    label(0, 14, chart.y_label),
    ...marks,
  );
}

const emphasis = (view, row) => (row === view.lit ? "lit" : view.picked.size && !view.picked.has(row) ? "dim" : "");

function curveScale(chart, width) {
  const { left, right } = plotArea(width);
  const logarithm = scale(Math.log(chart.x[0]), Math.log(chart.x.at(-1)), left, right);
  return (value) => logarithm(Math.log(value));
}

/** The x axis is logarithmic, and the y axis spans only the picked rows: both part curves that lie close. */
function curves({ chart, names, styles }, view) {
  const area = plotArea(view.width);
  const picked = [...view.picked];
  const banded = chart.bands.length && picked.length <= 3 ? picked : [];
  const spanned = picked.length ? picked.map((row) => chart.rows[row]) : [[0], ...chart.rows, chart.chance];
  const yTicks = roundTicks([...spanned, ...banded.flatMap((row) => chart.bands[row])].flat(), 6);
  const [x, y] = [curveScale(chart, view.width), tickScale(yTicks, area.bottom, area.top)];
  const points = (values) => values.map((value, index) => `${x(chart.x[index])},${y(value)}`);

  const lines = chart.rows.map((values, row) => {
    const [stroke, dash] = styles[row];
    return element("svg:polyline", { points: points(values), stroke, "stroke-dasharray": DASHES[dash], class: emphasis(view, row) });
  });
  const bands = banded.map((row) => {
    const [low, high] = chart.bands[row].map(points);
    return element("svg:polygon", { points: [...low, ...high.reverse()], fill: styles[row][0] });
  });
  const [top, height] = [area.top - 3, area.bottom - area.top + 6];
  const clipped = element(
    "svg:svg",
    { y: top, width: area.width, height, viewBox: `0 ${top} ${area.width} ${height}` },
    ...bands,
    element("svg:polyline", { points: points(chart.chance), class: "chance" }),
    ...lines.reverse(),
  );

  const at = x(chart.x[view.cursor]);
  const valueOf = (row) => chart.rows[row][view.cursor];
  const dots = (picked.length ? picked : [...chart.rows.keys()]).map((row) =>
    element("svg:circle", { cx: at, cy: y(valueOf(row)), r: 3.5, fill: styles[row][0] }),
  );
  let floor = -Infinity; // each value is written below the one before
  const values = (picked.length <= 5 ? picked : []).sort((a, b) => valueOf(b) - valueOf(a)).map((row) => {
    floor = Math.max(y(valueOf(row)) - 8, floor + 22);
    const onLeft = at > area.right - 50;
    const text = label(at + (onLeft ? -8 : 8), floor, fixed(valueOf(row), 1), onLeft ? "value end" : "value");
    text.style.fill = styles[row][0];
    return text;
  });
  const marks = [rule(at, area.top, at, area.bottom, "cursor"), clipped, ...dots, ...values];
  const plot = withAxes(chart, area, [chart.ticks, x], [yTicks, y], marks);
  return picked.length === 2 ? [plot, gapBetween(chart, picked.map((row) => names[row]), picked, view)] : [plot];
}

/** One curve less another, on a scale of its own, which shows a gap however small it is. */
function gapBetween(chart, [first, second], [a, b], view) {
  const area = { ...plotArea(view.width), height: 130, bottom: 108 };
  const gaps = chart.rows[a].map((value, index) => value - chart.rows[b][index]);
  const yTicks = roundTicks([0, ...gaps], 3);
  const [x, y] = [curveScale(chart, view.width), tickScale(yTicks, area.bottom, area.top)];
  const at = x(chart.x[view.cursor]);
  const marks = [
    rule(area.left, y(0), area.right, y(0), "cursor"),
    rule(at, area.top, at, area.bottom, "cursor"),
    element("svg:polyline", { points: gaps.map((gap, index) => `${x(chart.x[index])},${y(gap)}`), class: "gap" }),
  ];
  const fits = 7 * (25 + first.length + second.length) < view.width; // a letter is about 7 pixels wide
  const who = fits ? `${first} − ${second}` : `#${a + 1} − #${b + 1}`;
  const titles = { x_label: "", y_label: `Gap of ${fixed(gaps[view.cursor], 1)} points: ${who}` };
  return withAxes(titles, area, [chart.ticks, x], [yTicks, y], marks);
}

function scatter({ chart, styles }, view) {
  const area = plotArea(view.width);
  const shown = view.picked.size > 1 ? [...view.picked] : [...chart.rows.keys()];
  const [xTicks, yTicks] = [0, 1].map((axis) => roundTicks(shown.map((row) => chart.rows[row][axis]), view.width < 500 ? 4 : 6));
  const [x, y] = [tickScale(xTicks, area.left, area.right), tickScale(yTicks, area.top, area.bottom)];
  const points = shown.map((row) => [x(chart.rows[row][0]), y(chart.rows[row][1])]);
  const taken = [...points];
  const marks = shown.map((row, index) => {
    const [[px, py], [fill]] = [points[index], styles[row]];
    const [cx, cy] = freePlaceNear(px, py, taken, area);
    taken.push([cx, cy]);
    return element(
      "svg:g",
      { class: emphasis(view, row) },
      element("svg:line", { x1: px, y1: py, x2: cx, y2: cy, stroke: fill }),
      element("svg:circle", { cx: px, cy: py, r: 3, fill, class: "point" }),
      element("svg:circle", { cx, cy, r: 9, fill, class: "number" }),
      label(cx, cy + 4, row + 1, "middle inside"),
    );
  });
  return [withAxes(chart, area, [xTicks, x], [yTicks, y], marks)];
}

/** The nearest place inside the plot where a point's number covers no other point or number. */
function freePlaceNear(x, y, taken, area) {
  for (let radius = 20; radius < area.width; radius += 10) {
    for (let step = 0; step < 12; step++) {
      const [cx, cy] = [x + radius * Math.cos((step * Math.PI) / 6), y - radius * Math.sin((step * Math.PI) / 6)];
      const isInside = cx > area.left + 9 && cx < area.right - 9 && cy > area.top + 9 && cy < area.bottom - 9;
      if (isInside && taken.every(([tx, ty]) => Math.hypot(cx - tx, cy - ty) > 19)) return [cx, cy];
    }
  }
  return [x, y];
}

/** Panels side by side, or one below another on a phone. All have one scale. */
function dots({ chart, names, styles }, view) {
  const ticks = roundTicks(chart.rows.flat(2), 4);
  const [line, gap, namesWidth] = [26, 36, Math.min(230, 0.56 * view.width)];
  const across = Math.max(1, Math.min(chart.panels.length, Math.floor((view.width - namesWidth) / 190)));
  const [width, height] = [(view.width - namesWidth) / across, line * names.length + 56];
  const marks = chart.panels.flatMap((heading, panel) => {
    const [left, top] = [namesWidth + (panel % across) * width + gap / 2, Math.floor(panel / across) * height + 26];
    const [x, bottom] = [tickScale(ticks, left, left + width - gap), top + line * names.length];
    const rows = names.flatMap((name, row) => {
      const cy = top + line * (row + 0.5);
      const seeds = chart.rows[row][panel].map((value) =>
        element("svg:circle", { cx: x(value), cy, r: 5, fill: styles[row][0] }, element("svg:title", {}, fixed(value, 3))),
      );
      const text = panel % across ? [] : [label(namesWidth, cy + 4, name, "end")];
      return [rule(left, cy, left + width - gap, cy), ...text, ...seeds];
    });
    const labelled = (index) => width > 45 * ticks.length || index % 2 === 0;
    const grid = ticks.flatMap((tick, index) => [
      rule(x(tick), top, x(tick), bottom),
      label(x(tick), bottom + 16, labelled(index) ? tick : "", "middle"),
    ]);
    return [label(left + (width - gap) / 2, top - 8, heading, "middle value"), ...grid, ...rows];
  });
  const total = Math.ceil(chart.panels.length / across) * height + 16;
  const axis = label(view.width - gap / 2, total - 4, chart.x_label, "end");
  return [element("svg:svg", { width: view.width, height: total }, ...marks, axis)];
}

/** Round a tie to the even digit, as the tables do, and drop the sign of a zero. */
function fixed(value, digits) {
  const isTie = (value * 2 ** (digits + 1)) % 2 === Math.sign(value); // exactly so, in binary
  const rounded = isTie ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value;
  return rounded.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
}
