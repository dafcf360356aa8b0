
// Shows only the rows whose name or author has the text, on every board.
function search(text, status) {
  let count = 0;
  for (const table of document.querySelectorAll("table.standings")) {
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) row.hidden = !row.querySelector(".name").textContent.toLowerCase().includes(text);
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
  field.addEventListener("input", () => search(field.value.trim().toLowerCase(), status));
  box.className = "search";
  box.append(field, status);
  document.querySelector("header").append(box);
}
