// A sortable table. It makes rows only as they are scrolled to, so thousands of ops open at once.

const ROWS_AT_A_TIME = 100;

/**
 * A column has a `title` and a `value` of a row, by which it sorts; and may have `show`, for what the cell holds,
 * `tip`, for its tooltip, and `kind`: "number" or "code". The rows start in the order of column `sortedBy`, if any.
 */
function showTable(holder, columns, rows, { sortedBy, onChoose } = {}) {
  const body = element("tbody");
  const ordered = [...rows];

  function row(item) {
    const cells = columns.map(({ value, show, tip, kind = "" }) => {
      const title = tip ? tip(item) : kind === "number" ? "" : value(item);
      return element("td", { class: kind, title }, show ? show(value(item), item) : value(item));
    });
    const line = element("tr", {}, ...cells);
    line.onclick = () => {
      if (!onChoose) return;
      body.querySelector(".chosen")?.classList.remove("chosen");
      line.classList.add("chosen");
      onChoose(item);
    };
    return line;
  }

  function showMore() {
    body.append(...ordered.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME).map(row));
  }

  function sort(column, heading) {
    const now = heading.getAttribute("aria-sort");
    const descending = now ? now === "ascending" : column.kind === "number";
    const compare = column.kind === "number" ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    ordered.sort((a, b) => compare(column.value(a), column.value(b)) * (descending ? -1 : 1));
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    body.replaceChildren();
    holder.scrollTop = 0;
    showMore();
  }

  const headings = columns.map((column) => {
    const heading = element("th", { class: column.kind === "number" ? "number" : "" }, element("button", {}, column.title));
    heading.onclick = () => sort(column, heading);
    return heading;
  });
  holder.replaceChildren(element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body));
  holder.onscroll = () => {
    if (holder.scrollTop + 3 * holder.clientHeight > holder.scrollHeight) showMore();
  };
  const first = columns.findIndex((column) => column.title === sortedBy);
  if (first < 0) showMore();
  else sort(columns[first], headings[first]);
}
