"use strict";

const collator = new Intl.Collator(undefined, { numeric: true });

function keyOf(cell) {
  return "key" in cell.dataset ? Number(cell.dataset.key) : cell.textContent || null;
}

// An empty cell goes last in either direction.
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function sortBy(table, ranked, header) {
  const opposite = { ascending: "descending", descending: "ascending" };
  const order = opposite[header.getAttribute("aria-sort")] || header.dataset.first;
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  header.setAttribute("aria-sort", order);

  const keyed = ranked.map((row) => ({ row, key: keyOf(row.cells[header.cellIndex]) }));
  keyed.sort((a, b) => compare(a.key, b.key, order === "ascending" ? 1 : -1));
  // Emptied at once: taking rows out singly restyles all that follow, each time.
  const body = table.tBodies[0];
  body.replaceChildren();
  const sorted = document.createDocumentFragment();
  for (const { row } of keyed) sorted.append(row);
  body.append(sorted);
}

// The buttons are made here, so that a page without scripts shows none that do nothing.
for (const table of document.querySelectorAll("table.standings")) {
  const ranked = [...table.tBodies[0].rows];
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, ranked, header));
    header.append(button);
  }
}
