// Building the page. Text only ever enters it as text nodes, so no name can become markup.

const DOUBLE_TAP_MS = 700;

/** Puts a fresh copy of a <template> in `parent`. Returns a function that finds the copy's elements by id. */
export function mount(parent, template) {
  const copy = document.getElementById(template).content.cloneNode(true);
  const parts = new Map([...copy.querySelectorAll("[id]")].map((part) => [part.id, part]));
  parent.append(copy);
  return (id) => parts.get(id);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Leaves equal content alone, so that a selection survives and a screen reader does not repeat itself. The old content's
 * listeners stay with it, so a control must show, or have in its label, whatever it acts on.
 */
export function put(parent, ...children) {
  const fresh = fill(parent.cloneNode(), {}, children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

/** Text in which `backticks` mark code. */
export const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** Fills a note. `offers` maps the words of a button to what it does. */
export function say(note, content, tone, offers = {}) {
  if (tone) note.dataset.tone = tone;
  else delete note.dataset.tone;
  const buttons = Object.entries(offers).map(([words, click]) => html("button", { type: "button", click }, words));
  if (buttons.length) note.replaceChildren();
  put(note, content, buttons.length > 0 && html("span", { class: "row offers" }, buttons));
}

/** Fills a <dl>, leaving out what has no value. */
export function putFacts(list, facts) {
  const known = Object.entries(facts).filter(([, value]) => value != null);
  put(list, known.map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value))));
}

const holds = new WeakMap();

/** For a harmful control that has just appeared or moved: the second half of a double tap must not reach it. */
export function holdOff(control) {
  control.disabled = true;
  clearTimeout(holds.get(control));
  holds.set(control, setTimeout(() => (control.disabled = false), DOUBLE_TAP_MS));
}

const ICONS = {
  good: "M3 8.5l3.2 3.2L13 4.5",
  bad: "M4 4l8 8M12 4l-8 8",
  warn: "M8 3v6M8 12.5v.1",
  plain: "M3.5 8h.1M8 8h.1M12.5 8h.1",
};

export function badge(text, tone) {
  const icon = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: ICONS[tone] }));
  return html("span", { class: "badge", "data-tone": tone }, icon, text);
}

export function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}
