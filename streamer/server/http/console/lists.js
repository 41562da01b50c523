// What the lists share: filters and a page that live in the address, and rows that keep their identity.
import { html, put } from "./dom.js";
import { count } from "./formats.js";

const PAGE = 25;

export const inAddress = () => new URLSearchParams(location.hash.split("?")[1]);

/** `filters` is a form, whose fields are named after the route's parameters. `cursor` is the parameter that picks a page. */
class Query {
  #filters;
  #cursor;
  #onChange;

  constructor(filters, cursor, onChange) {
    [this.#filters, this.#cursor, this.#onChange] = [filters, cursor, onChange];
    const saved = inAddress();
    for (const field of filters.elements) {
      const value = saved.get(field.name) ?? "";
      field.value = value;
      // A menu's choices may come later, from the daemon.
      if (field.options && field.value !== value) field.add(new Option(value, value, false, true));
    }
    this.position = Math.max(0, parseInt(saved.get(cursor)) || 0);
    filters.addEventListener("input", () => this.turnTo(0));
    filters.addEventListener("submit", (event) => event.preventDefault());
  }

  get chosen() {
    return Object.fromEntries([...new FormData(this.#filters)].filter(([, value]) => value));
  }

  get filtered() {
    return Object.keys(this.chosen).length > 0;
  }

  /** It is turned off by `ariaDisabled`, since `disabled` would drop the keyboard's focus. */
  button(words, destination) {
    return html("button", { click: ({ target }) => target.ariaDisabled === "true" || this.turnTo(destination()) }, words);
  }

  turnTo(position) {
    this.position = position;
    const saved = String(new URLSearchParams(position ? { ...this.chosen, [this.#cursor]: position } : this.chosen));
    history.replaceState(null, "", location.hash.split("?")[0] + (saved && `?${saved}`));
    this.#onChange();
  }
}

/** The query of a list whose length is known. */
export class ListQuery extends Query {
  #pager;

  constructor(filters, pager, onChange) {
    super(filters, "offset", onChange);
    this.#pager = pager;
    const back = this.button("Previous", () => Math.max(0, this.position - PAGE));
    pager.append(html("span"), back, this.button("Next", () => this.position + PAGE));
  }

  get parameters() {
    return { ...this.chosen, offset: this.position, limit: PAGE };
  }

  /** If the list has shrunk to end before this page, it turns back. */
  showTotal(total) {
    const [[label, back, next], offset] = [this.#pager.children, this.position];
    if (offset && offset >= total) return this.turnTo(Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE);
    this.#pager.hidden = !total;
    put(label, `${count(offset + 1)}–${count(Math.min(total, offset + PAGE))} of ${count(total)}`);
    back.ariaDisabled = !offset;
    next.ariaDisabled = offset + PAGE >= total;
  }
}

/** The query of a log, which grows at its top. A page starts below an entry's id, so new entries do not shift it. */
export class LogQuery extends Query {
  #pager;
  #lastId;

  constructor(filters, pager, onChange) {
    super(filters, "before", onChange);
    this.#pager = pager;
    pager.append(html("span"), this.button("Newest", () => 0), this.button("Older", () => this.#lastId));
  }

  /** One entry more than a page tells whether there are older ones. */
  get parameters() {
    return { ...this.chosen, before: this.position || null, limit: PAGE + 1 };
  }

  /** Returns the entries to show. */
  pageOf(entries) {
    const [[, newest, older], page] = [this.#pager.children, entries.slice(0, PAGE)];
    this.#lastId = page.at(-1)?.id;
    this.#pager.hidden = !this.position && entries.length <= PAGE;
    newest.ariaDisabled = !this.position;
    older.ariaDisabled = entries.length <= PAGE;
    return page;
  }
}

/** Fills a table's body from [key, contents of the cells] pairs. A row stays with its key, and so does the focus. */
export function putRows(body, entries) {
  const known = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  const columns = [...body.parentElement.tHead.rows[0].cells];
  const rows = entries.map(([key, contents]) => {
    const row = known.get(key) ?? html("tr", { "data-key": key }, columns.map((head) => html("td", { class: head.className })));
    contents.forEach((content, index) => put(row.cells[index], content));
    return row;
  });
  if (rows.length !== body.rows.length || rows.some((row, index) => row !== body.rows[index])) {
    const focused = document.activeElement;
    body.replaceChildren(...rows);
    focused.focus({ preventScroll: true });
  }
}
