
function searchable(text) {
  return text.normalize("NFKD").toLowerCase().replace(/[\p{M}'’]/gu, "");
}

// Shows only the rows whose name and author have every word of the text, on every board.
function search(text, status) {
  let count = 0;
  for (const table of document.querySelectorAll("table.standings")) {
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) {
      const name = searchable(row.querySelector(".name").textContent);
      row.hidden = !text.split(/[\s,]+/).every((word) => name.includes(word));
    }
    const found = rows.filter((row) => !row.hidden).length;
    table.closest("section").hidden = !found;
    count += found;
  }
  document.body.classList.toggle("searching", text !== "");
  status.textContent = text ? `${count || "No"} ${count === 1 ? "row" : "rows"} found` : "";
}

if (document.querySelector("table.standings")) {
  const [box, field, status] = ["p", "input", "output"].map((tag) => document.createElement(tag));
  Object.assign(field, { type: "search", placeholder: "Find an entry or author", ariaLabel: "Find an entry or author" });
  field.addEventListener("input", () => search(searchable(field.value.trim()), status));
  box.className = "search";
  box.append(field, status);
  document.querySelector("header").append(box);
}
