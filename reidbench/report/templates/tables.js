// Sorting, and each row's commands.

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
  const [own, fixed, frame] = [cell, cell.parentNode.cells[0], scroller].map((box) => box.getBoundingClientRect());
  scroller.scrollLeft += Math.min(own.left - fixed.right, Math.max(0, own.right - frame.right));
});

// Not every browser opens a closed list when a link points into it.
function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const details = target?.closest("details") ?? (target?.id === "published" && target.querySelector("details"));
  if (!details) return;
  details.open = true;
  target.scrollIntoView();
}
addEventListener("hashchange", openTarget);
openTarget();
