"use strict";
document.documentElement.classList.add("loading");
addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".entries").forEach(enhance);
  document.documentElement.classList.remove("loading");
});

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// enhance lets a table be sorted and filtered. Only the rows that are shown stay in the document.
function enhance(entries) {
  const step = 200;
  const collator = new Intl.Collator("en", {numeric: true});
  const body = entries.querySelector("tbody");
  const headings = [...entries.querySelectorAll("thead th")];
  const rows = Array.from(body.rows, node => {
    const cells = Array.from(node.cells, cell => cell.textContent);
    return {node, cells, text: cells.join(" ").toLowerCase()};
  });
  const search = element("input", {type: "search", placeholder: "Filter by any text", ariaLabel: "Filter by any text"});
  const status = element("output", {className: "quiet"});
  const more = element("button", {className: "more", type: "button"}, "Show more");
  const choices = [];
  let limit = step;

  function show(count) {
    const words = search.value.toLowerCase().split(/\s+/);
    const chosen = choices.filter(({select}) => select.value);
    const matches = rows.filter(row =>
      words.every(word => row.text.includes(word)) && chosen.every(({select, column}) => row.cells[column] === select.value));
    const shown = document.createDocumentFragment();
    body.replaceChildren();
    matches.slice(0, count).forEach(row => shown.append(row.node));
    body.append(shown);
    more.hidden = matches.length <= count;
    status.value = `${matches.length} of ${rows.length}` + (more.hidden ? "" : `, first ${count} shown`);
  }

  function sortBy(heading, column) {
    const numeric = heading.classList.contains("number");
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const compare = numeric ? (a, b) => a - b : collator.compare;
    rows.forEach(row => row.key = numeric ? Number(row.node.cells[column].dataset.order ?? 0) : row.cells[column]);
    rows.sort((a, b) => descending ? compare(b.key, a.key) : compare(a.key, b.key));
    headings.forEach(other => other.ariaSort = null);
    heading.ariaSort = descending ? "descending" : "ascending";
    show(limit = step);
  }

  headings.forEach((heading, column) => {
    const name = heading.textContent;
    heading.replaceChildren(element("button", {type: "button", onclick: () => sortBy(heading, column)}, name));
    const values = heading.matches(".tag, .word") ? [...new Set(rows.map(row => row.cells[column]))] : [];
    if (values.length > 1) {
      const select = element("select", {ariaLabel: name}, new Option(`Any ${name.toLowerCase()}`, ""));
      values.filter(Boolean).sort(collator.compare).forEach(value => select.add(new Option(value, value)));
      choices.push({select, column});
    }
  });
  entries.prepend(element("div", {className: "filters", role: "search", oninput: () => show(limit = step)}, search, ...choices.map(({select}) => select), status));
  entries.append(more);
  more.onclick = () => {
    const next = limit;
    show(limit *= 2);
    body.rows[next].tabIndex = -1;
    body.rows[next].focus();
  };
  addEventListener("beforeprint", () => show(Infinity));
  addEventListener("afterprint", () => show(limit));
  show(limit);
}
