"use strict";
const INITIAL_CARD_COUNT = 3;
const FILTERED_CARD_COUNT = 10;
const CARD_INCREMENT = 50;
const CORRECT = 0; // the index of this verdict in a system's `names`
const SHARED = JSON.parse(document.getElementById("shared").textContent);
const PALETTE = ["#1f6fd0", "#f07800", "#159a3c", "#d6202a", "#8a3fd0", "#111111",
  "#00b8c4", "#f06cc0", "#7a4a12", "#b8b400", "#8c8c8c", "#101878"];

// All text is inserted as text nodes, never as markup.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function getSortKey(cell) {
  const text = cell.textContent;
  if (/^[\d.]+M$/.test(text)) return parseFloat(text) * 1e6;
  return parseFloat(text.replace(/,(?=\d{3})/g, "")) * (/^\d+ min/.test(text) ? 60 : 1);
}

function sortTable(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    const [x, y] = [getSortKey(a), getSortKey(b)];
    if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1;
    return sign * (isNaN(x) ? a.textContent.localeCompare(b.textContent) : x - y);
  });
  body.append(...rows);
}

// Consumes one subtree from the prefix `tokens`, and returns its lines.
function drawTree(tokens) {
  const token = tokens.shift();
  if (!/^[-+*/^=;]$/.test(token)) return [token];
  const drawChild = (first, rest) => drawTree(tokens).map((line, index) => (index ? rest : first) + line);
  return [token, ...drawChild("├─ ", "│  "), ...drawChild("└─ ", "   ")];
}

function renderAnswer(title, className, expressionIndex, spellings) {
  const fillSlots = (text) => text.replace(/\bn(\d+)\b/g, (slot, index) => spellings[index] ?? slot);
  const [infix, prefix] = SHARED.expressions[expressionIndex];
  const tree = createElement("pre", {}, fillSlots(drawTree(prefix.split(" ")).join("\n")));
  // An unparsable prediction has no prefix form, and is shown verbatim.
  const code = createElement("code", {}, prefix ? fillSlots(infix) : infix);
  return createElement("div", {}, createElement("b", { className }, title), code, tree);
}

function renderCard(index, { signature, language }, systems) {
  const [id, text, spellings, goldAnswer, goldExpression] = SHARED.problems[signature][index];
  const answers = systems.map(({ title, names, values, expressions }) => {
    const className = values[index] === CORRECT ? "correct" : "wrong";
    return renderAnswer(`${title}: ${names[values[index]]}`, className, expressions[index], spellings);
  });
  const gold = renderAnswer(`gold: ${goldAnswer}`, "", goldExpression, spellings);
  return createElement("div", { className: "problem" },
    createElement("p", { lang: language }, createElement("b", {}, id), " ", text),
    createElement("div", { className: "answers" }, gold, ...answers));
}

function normalizeText(text) {
  return text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
}

// Returns a function that renders the problems again, for a new choice of systems.
function initializeBrowser(root, isSelected) {
  const data = JSON.parse(root.firstElementChild.textContent);
  const problems = SHARED.problems[data.signature];
  const form = createElement("div", { className: "filters" });
  const predicates = [];
  const addFilter = (title, control, predicate) => {
    control.autocomplete = "off";
    const label = form.appendChild(createElement("label", {}, title, control));
    predicates.push((index) => !control.value || label.matches(".hidden") || predicate(index, control.value));
    return label;
  };
  const addSelect = ({ title, names, values }, ...extraOptions) => {
    const options = [new Option("any", ""), ...extraOptions, ...names.map((name, index) => new Option(name, index))];
    return addFilter(title, createElement("select", {}, ...options),
      (index, value) => (value === "wrong" ? values[index] !== CORRECT : values[index] === Number(value)));
  };
  addFilter("text or id", createElement("input", { type: "search" }), (index, value) => {
    const [id, text, query] = [problems[index][0], problems[index][1], value].map(normalizeText);
    return text.includes(query) || id === query;
  });
  data.filters.forEach((filter) => addSelect(filter));
  data.systems.forEach((system, row) => (addSelect(system, new Option("wrong")).dataset.row = row));

  const count = createElement("p", { className: "count" });
  const list = createElement("div", {});
  const moreButton = createElement("button", {}, "Show more");
  let cardCount = INITIAL_CARD_COUNT;
  const renderCards = (newCardCount = cardCount) => {
    cardCount = newCardCount;
    const matches = [...problems.keys()].filter((index) => predicates.every((predicate) => predicate(index)));
    const systems = data.systems.filter((_, row) => isSelected(row));
    count.textContent = `${matches.length} of ${problems.length} problems`;
    list.replaceChildren(...matches.slice(0, cardCount).map((index) => renderCard(index, data, systems)));
    moreButton.hidden = matches.length <= cardCount;
  };
  moreButton.onclick = () => renderCards(cardCount + CARD_INCREMENT);
  form.oninput = (event) => event.target.matches("input") && renderCards(FILTERED_CARD_COUNT);
  form.onchange = (event) => event.target.matches("select") && renderCards(FILTERED_CARD_COUNT);
  root.append(form, count, list, moreButton);
  return renderCards;
}

// Colours go to the selected rows only, so that few are needed. A row keeps its colour while selected.
function assignColors(checkboxes, colorIndices) {
  checkboxes.forEach((checkbox, row) => checkbox.checked || colorIndices.delete(row));
  checkboxes.forEach((checkbox, row) => {
    if (!checkbox.checked || colorIndices.has(row)) return;
    const usedIndices = new Set(colorIndices.values());
    let index = 0;
    while (usedIndices.has(index)) index++;
    colorIndices.set(row, index);
  });
}

function getColor(index) {
  return PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 70% ${index % 2 ? 28 : 68}%)`;
}

// Calls `update`, and keeps the first visible problem of `section` at its position on the screen.
function preserveScroll(section, update) {
  const getCards = () => [...section.querySelectorAll(".problem")];
  const index = getCards().findIndex((card) => card.getBoundingClientRect().bottom > 0);
  const top = getCards()[index]?.getBoundingClientRect().top;
  update();
  const card = getCards()[index];
  if (card && top < innerHeight / 2) scrollBy(0, card.getBoundingClientRect().top - top);
}

function initializeSection(section) {
  const checkboxes = section.querySelectorAll(".key input");
  const isSelected = (row) => checkboxes[row].checked;
  const root = section.querySelector(".browser");
  const renderCards = root && initializeBrowser(root, isSelected);
  const colorIndices = new Map();
  const updateView = () => {
    assignColors(checkboxes, colorIndices);
    for (const element of section.querySelectorAll("[data-row], .key input")) {
      const row = Number(element.dataset.row ?? element.value);
      if (isSelected(row)) element.style.setProperty("--color", getColor(colorIndices.get(row)));
      if (element.dataset.row) element.classList.toggle("hidden", !isSelected(row));
    }
    for (const figure of section.querySelectorAll("[data-rows]")) {
      figure.classList.toggle("hidden", !figure.dataset.rows.split(" ").some(isSelected));
    }
    renderCards?.();
  };
  section.querySelector(".key").onchange = () => preserveScroll(section, updateView);
  updateView();
}

for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortTable(heading);
document.querySelectorAll("section[id]").forEach(initializeSection);
