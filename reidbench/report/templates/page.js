function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const valueOf = (body) => {
    const cell = body.rows[0].cells[heading.cellIndex];
    return numeric ? cell.dataset.value : cell.textContent;
  };
  const order = (a, b) => (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
  // Each row is a tbody, so that its provenance moves with it. Empty cells go last either way.
  const bodies = [...table.tBodies].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    return (a === "") - (b === "") || (descending ? order(b, a) : order(a, b));
  });
  table.append(...bodies);
}

for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

for (const button of document.querySelectorAll(".reveal")) {
  button.addEventListener("click", () => {
    const origin = button.closest("tbody").querySelector(".origin");
    origin.hidden = !origin.hidden;
    button.setAttribute("aria-expanded", !origin.hidden);
  });
}

for (const figure of document.querySelectorAll("figure")) {
  const lines = figure.querySelectorAll("polyline");
  figure.querySelectorAll("label").forEach((label, index) => {
    const show = () => lines[index].classList.toggle("off", !label.control.checked);
    label.addEventListener("change", show);
    window.addEventListener("pageshow", show); // a reload may restore the boxes
    label.addEventListener("mouseenter", () => lines[index].classList.add("lit"));
    label.addEventListener("mouseleave", () => lines[index].classList.remove("lit"));
  });
}
