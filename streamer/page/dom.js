// DOM builders. All elements are built here from text nodes and attributes, so input data is never parsed as markup.

function initializeElement(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

function createElementFactory(createElement) {
  return (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    return initializeElement(createElement(tag), classes, attributes, rest);
  };
}

/** h("p.muted", {title}, ...children). Children may be nested lists; null and false are omitted. */
export const h = createElementFactory((tag) => document.createElement(tag));
export const svg = createElementFactory((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Like `setChildren`, but skip the update if the content is equal, which preserves the user's text selection. */
export function updateChildren(element, ...children) {
  const candidate = setChildren(element.cloneNode(), children);
  if (!candidate.isEqualNode(element)) element.replaceChildren(...candidate.childNodes);
}

export const renderCard = (title, headerContent, ...body) =>
  h("section.card", h("header", h("h2", title), headerContent), body);
export const renderNote = (...text) => h("p.note", text);
export const renderField = (label, control) => h("label.field", h("span", label), control);

/** Options are [value, text]. */
export function createSelect(options, onchange, attributes = {}) {
  const items = options.map(([value, text]) => h("option", { value }, text));
  return h("select", { ...attributes, onchange: (event) => onchange(event.target.value) }, items);
}

export function renderTable(columnTitles, rows) {
  const header = h(
    "tr",
    columnTitles.map((title) => h("th", { scope: "col" }, title)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", cell)),
    ),
  );
  return h("div.scroll-x", h("table", h("thead", header), h("tbody", body)));
}
