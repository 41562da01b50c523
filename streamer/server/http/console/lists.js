// What the lists share: filters and a page that live in the address, and rows that keep their identity.
import { html, put } from "./dom.js";
import { count } from "./formats.js";

const PAGE = 25;

/** The query of a list. `filters` is a form, whose fields are named after the route's parameters. */
export class ListQuery {
  #filters;
  #pager;
  #offset;
  #onChange;

  constructor(filters, pager, onChange) {
    [this.#filters, this.#pager, this.#onChange] = [filters, pager, onChange];
    const saved = new URLSearchParams(location.hash.split("?")[1]);
    for (const field of filters.elements) {
      const value = saved.get(field.name) ?? "";
      field.value = value;
      // A menu's choices may come later, from the daemon.
      if (field.options && field.value !== value) field.add(new Option(value, value, false, true));
    }
    this.#offset = Math.max(0, parseInt(saved.get("offset")) || 0);
    filters.addEventListener("input", () => this.#turnTo(0));
    filters.addEventListener("submit", (event) => event.preventDefault());
    const button = (words, step) => {
      const click = ({ target }) => target.ariaDisabled === "true" || this.#turnTo(Math.max(0, this.#offset + step));
      return html("button", { click }, words);
    };
    pager.append(html("span"), button("Previous", -PAGE), button("Next", PAGE));
  }

  get #chosen() {
    return [...new FormData(this.#filters)].filter(([, value]) => value);
  }

  get filtered() {
    return this.#chosen.length > 0;
  }

  get parameters() {
    return { ...Object.fromEntries(this.#chosen), offset: this.#offset, limit: PAGE };
  }

  /** If the list has shrunk to end before this page, it turns back. */
  showTotal(total) {
    const [label, back, next] = this.#pager.children;
    if (this.#offset && this.#offset >= total) return this.#turnTo(Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE);
    this.#pager.hidden = !total;
    put(label, `${count(this.#offset + 1)}–${count(Math.min(total, this.#offset + PAGE))} of ${count(total)}`);
    // Not `disabled`, which would drop the keyboard's focus.
    back.ariaDisabled = !this.#offset;
    next.ariaDisabled = this.#offset + PAGE >= total;
  }

  #turnTo(offset) {
    this.#offset = offset;
    const saved = String(new URLSearchParams(offset ? [...this.#chosen, ["offset", offset]] : this.#chosen));
    history.replaceState(null, "", location.hash.split("?")[0] + (saved && `?${saved}`));
    this.#onChange();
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
