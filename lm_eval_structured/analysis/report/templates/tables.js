// Table sorting, confusion matrix shading, heat map scrolling and panel selection.

const getCellValue = (cell) => Number(cell.dataset.value ?? cell.textContent.replaceAll(",", ""));
const narrowScreen = matchMedia("(max-width: 40rem)");
const collator = new Intl.Collator("en", { numeric: true });

function sortByColumn(header) {
  const body = header.closest("table").tBodies[0];
  const isText = header.classList.contains("text");
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : isText || /rank$|lower is better$/.test(header.textContent);
  for (const sibling of header.parentElement.cells) sibling.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
  const compareCells = (a, b) =>
    isText ? collator.compare(a.textContent, b.textContent) : getCellValue(a) - getCellValue(b);
  const cells = [...body.rows].map((row) => row.cells[header.cellIndex]);
  // Empty cells sort last in both directions.
  cells.sort((a, b) => !a.textContent - !b.textContent || (isAscending ? compareCells(a, b) : compareCells(b, a)));
  body.append(...cells.map((cell) => cell.parentElement));
}

// Reorder the score columns of a heat map by their values in the row of `labelCell`.
function sortByRow(labelCell) {
  const table = labelCell.closest("table");
  const sign = labelCell.dataset.sort === "descending" ? 1 : -1;
  for (const cell of table.querySelectorAll("[data-sort]")) delete cell.dataset.sort;
  labelCell.dataset.sort = sign > 0 ? "ascending" : "descending";
  const cells = [...labelCell.parentElement.cells].slice(table.dataset.firstColumn);
  cells.sort((a, b) => !a.textContent - !b.textContent || sign * (getCellValue(a) - getCellValue(b)));
  const columnIndices = cells.map((cell) => cell.cellIndex);
  for (const row of table.rows) row.append(...columnIndices.map((index) => row.cells[index]));
}

function shadeMatrices(panel) {
  for (const row of panel.querySelectorAll(".matrix tbody tr")) {
    const cells = [...row.cells].slice(1);
    const rowTotal = cells.reduce((sum, cell) => sum + getCellValue(cell), 0);
    for (const cell of cells) {
      const fraction = getCellValue(cell) / rowTotal;
      cell.style.background = `rgb(8 69 148 / ${fraction})`;
      cell.style.color = fraction > 0.6 ? "#fff" : fraction ? "" : "#767676";
    }
  }
}

// On a narrow screen, the label columns would fill a heat map. Scroll them out of view, except for the first.
function scrollToScores(container) {
  for (const table of container.querySelectorAll(".heatmap")) {
    const headers = table.rows[0].cells;
    table.parentElement.scrollLeft = 0;
    if (!narrowScreen.matches) continue;
    table.parentElement.scrollLeft = headers[table.dataset.firstColumn].offsetLeft - headers[1].offsetLeft;
  }
}

scrollToScores(document);
narrowScreen.addEventListener("change", () => scrollToScores(document));
document.addEventListener("toggle", (event) => scrollToScores(event.target), { capture: true });
document.addEventListener("click", (event) => {
  if (event.target.matches("th button")) sortByColumn(event.target.parentElement);
  if (event.target.matches("td button")) sortByRow(event.target.parentElement);
});

for (const select of document.querySelectorAll(".panel-selector select")) {
  const panels = select.closest("section").querySelectorAll(".selectable");
  const showSelectedPanel = () => {
    panels.forEach((panel, index) => (panel.hidden = index !== select.selectedIndex));
    shadeMatrices(panels[select.selectedIndex]);
    scrollToScores(panels[select.selectedIndex]);
  };
  select.addEventListener("change", showSelectedPanel);
  showSelectedPanel();
}
