// Tables of rows, and lists that page through the API.
import { apiUrl } from "./api.js";
import { fill, h } from "./dom.js";
import { NONE } from "./format.js";
import { t } from "./language.js";
import { button, card, empty } from "./widgets.js";

/**
 * A column is [heading, function from a row to its cell, class], where the class may be "number" or "wide".
 * With `open`, a row can be chosen by mouse or keyboard.
 */
export function table(columns, rows, { open, chosen } = {}) {
  const line = (row) => {
    const cells = columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row) ?? NONE));
    if (!open) return h("tr", null, cells);
    const onclick = ({ target }) => target.closest("a, button") || String(getSelection()) || open(row);
    const onkeydown = ({ key, target }) => key === "Enter" && target.matches("tr") && setTimeout(open, 0, row);
    return h("tr.opens", { tabindex: 0, "aria-current": chosen?.(row) && "true", onclick, onkeydown }, cells);
  };
  const headings = columns.map(([name, , kind]) => h("th", { scope: "col", class: kind }, name));
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, headings)), h("tbody", null, rows.map(line))));
}

/** Replaces a table, keeping the user's place in it. */
function redraw(holder, content) {
  const scrolled = holder.querySelector(".scroll")?.scrollLeft ?? 0;
  const focused = [...holder.querySelectorAll("tbody tr")].indexOf(document.activeElement);
  fill(holder, content).querySelector(".scroll")?.scrollTo(scrolled, 0);
  holder.querySelectorAll("tbody tr")[focused]?.focus({ preventScroll: true });
}

/**
 * A card with a live, paged table of one API list, and its export. `controls` is given the function that changes the
 * list's filters. `draw` takes the place of the table, and `shown` is told of each page of rows.
 */
export function list(visit, { title, path, filters = {}, limit = 25, columns, none, controls, open, chosen, draw, shown }) {
  const fixed = JSON.stringify(filters);
  const cursors = [null];
  let page = { rows: [], next: null };
  const body = h("div.rows");
  const download = h("a.button", { download: true, title: t("Download every row of this list") }, "CSV");
  const position = h("span.muted");
  const turn = (move) => () => {
    move();
    previous.disabled = next.disabled = true;
    refresh();
  };
  const previous = button(t("Previous"), turn(() => cursors.pop()));
  const next = button(t("Next"), turn(() => cursors.push(page.next)));
  const footer = h("footer", { hidden: true }, position, h("div.actions", null, previous, next));

  function show(answer = page) {
    page = answer;
    const { rows } = page;
    const nothing = JSON.stringify(filters, (name, value) => (name === "site" ? undefined : (value ?? undefined))) === fixed ? none : t("Nothing matches.");
    redraw(body, rows.length ? (draw?.(rows) ?? table(columns, rows, { open, chosen })) : empty(nothing));
    const before = (cursors.length - 1) * limit;
    fill(position, rows.length > 0 && t("Rows {first} to {last}", { first: before + 1, last: before + rows.length }));
    previous.disabled = cursors.length === 1;
    next.disabled = !page.next;
    footer.hidden = previous.disabled && next.disabled;
    download.hidden = !rows.length;
    download.href = apiUrl(path, { ...filters, format: "csv" });
  }

  const refresh = visit.watch(() => [path, { ...filters, limit, after: cursors.at(-1) }], (answer) => {
    show(answer);
    shown?.(answer.rows);
  });

  function filter(changes) {
    filters = { ...filters, ...changes };
    cursors.length = 1;
    refresh();
  }

  download.hidden = true;
  return Object.assign(card(title, [controls?.(filter), download], body, footer), { filter, redraw: () => show() });
}
