// Lets every table be sorted and downloaded. A cell's data-v is its exact value, and its data-csv is what a download holds.
"use strict";

const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/;

function valueOf(cell) {
  return cell.dataset.v ?? cell.textContent.trim().replace(/\s+/g, " ");
}

function sortBy(table, head) {
  const numeric = head.classList.contains("n");
  const before = head.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric && head.cellIndex > 0;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[head.cellIndex];
    return { row, value: valueOf(cell), unknown: numeric && cell.dataset.v === undefined };
  });
  rows.sort((a, b) => {
    // What is unknown is not a small number: it goes last either way.
    if (a.unknown || b.unknown) return a.unknown - b.unknown;
    const order = numeric ? a.value - b.value : collator.compare(a.value, b.value);
    return descending ? -order : order;
  });
  for (const { row } of rows) table.tBodies[0].append(row);
}

function csvCell(cell) {
  const shown = cell.innerText.trim().replace(/\s+/g, " ");
  const text = cell.dataset.csv ?? (cell.classList.contains("n") ? cell.dataset.v ?? shown : shown);
  const formula = /^[=+\-@\uff1d\uff0b\uff0d\uff20]/.test(text) && !NUMBER.test(text);
  return NUMBER.test(text) ? text : `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function download(table) {
  const lines = [...table.rows].map((row) => [...row.cells].map(csvCell).join(",") + "\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = `${table.dataset.name}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function button(onClick) {
  const made = document.createElement("button");
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

function enhance(table) {
  const heads = [...table.tHead.rows[0].cells];
  for (const head of heads.filter((one) => one.textContent.trim())) {
    const sorter = button(() => sortBy(table, head));
    sorter.append(...head.childNodes);
    head.append(sorter);
  }
  if (table.matches(".standings, .cards")) {
    for (const cell of table.querySelectorAll("td")) cell.dataset.label = heads[cell.cellIndex].textContent;
    table.classList.add("labelled");
  }
  const frame = Object.assign(document.createElement("div"), { className: "scroll" });
  const saver = Object.assign(button(() => download(table)), { className: "download", textContent: "Download CSV" });
  table.replaceWith(frame, ...table.dataset.name ? [saver] : []);
  frame.append(table);
}

function enhancePage() {
  document.querySelectorAll("table").forEach(enhance);
  // A text that may scroll must be within the keyboard's reach.
  const texts = [...document.querySelectorAll("pre")];
  for (const text of texts.filter((one) => one.closest("details") || one.scrollHeight > one.clientHeight)) text.tabIndex = 0;
}

enhancePage();
document.addEventListener("replaced", enhancePage);
