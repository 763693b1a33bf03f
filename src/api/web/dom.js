// Builds elements. Text is only ever a text node, so no name can become markup.

const SVG_TAGS = new Set(["svg", "rect", "title"]);

export function el(tag, properties = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node[key] = value;
    else if (value !== false && value !== undefined) node.setAttribute(key, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function patchOne(old, next) {
  if (old.nodeName !== next.nodeName) {
    old.replaceWith(next);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
  } else {
    for (const key of old.getAttributeNames()) if (!next.hasAttribute(key)) old.removeAttribute(key);
    for (const { name: key, value } of next.attributes) {
      if (key === "style") old.style.cssText = value;
      else if (old.getAttribute(key) !== value) old.setAttribute(key, value);
    }
    old.onclick = next.onclick;
    old.onsubmit = next.onsubmit;
    patch(old, [...next.childNodes]);
  }
}

// Changes only what differs, so that an update takes neither the focus nor a selection.
export function patch(parent, children) {
  const wanted = children.flat(Infinity).filter(Boolean);
  const present = [...parent.childNodes];
  wanted.forEach((child, i) => (present[i] ? patchOne(present[i], child) : parent.append(child)));
  present.slice(wanted.length).forEach((child) => child.remove());
}

function escaped(character) {
  const code = character.codePointAt(0);
  if (code >= 0xef80 && code <= 0xefff) return `\\x${(code - 0xef00).toString(16)}`;
  return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

// What a user has chosen. Characters that would hide or reorder others, and bytes that are not
// UTF-8, are spelled out.
export const name = (text) => el("bdi", {}, String(text ?? "").replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\uef80-\uefff]/gu, escaped));

export function address(page, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return `#${page}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export const link = (page, parameters, ...children) => el("a", { href: address(page, parameters) }, children);
export const quiet = (...children) => el("p", { class: "quiet" }, children);
export const card = (heading, ...children) => el("section", {}, el("h2", {}, heading), children);
export const cards = (...children) => el("div", { class: "cards" }, children);
export const figure = (heading, value, ...children) => card(heading, el("div", { class: "figure" }, value), children);

// Each column is [heading, row => content, class].
export function table(columns, rows, ifEmpty) {
  if (rows.length === 0) return quiet(ifEmpty);
  const cell = (row, [heading, content, kind]) =>
    el("td", { class: kind, "data-heading": heading }, el("div", {}, content(row)));
  return el(
    "table",
    {},
    el("thead", {}, el("tr", {}, columns.map(([heading, , kind]) => el("th", { class: kind, scope: "col" }, heading)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, columns.map((column) => cell(row, column))))),
  );
}

// Links to the first and the next part of a list, whose place is in the parameter `key`.
export function pager(page, parameters, key, next) {
  if (!parameters[key] && !next) return null;
  return el(
    "p",
    { class: "choices" },
    parameters[key] && link(page, { ...parameters, [key]: "" }, "« First"),
    next && link(page, { ...parameters, [key]: next }, "Next »"),
  );
}
