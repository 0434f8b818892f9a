// Fills the page from the profile's figures.

const data = JSON.parse(byId("data").textContent);
data.ops.forEach((op, index) => Object.assign(op, { index, totalNs: op.ns * op.runs }));

const shortPlace = shortener([
  ...[...data.ops, ...data.l1.held, ...data.dram.held].map((item) => item.location),
  ...(data.against?.byLine ?? []).map((change) => change.key),
]);
const describe = (op) => `#${op.index} ${op.name} at ${shortPlace(op.location)}`;
const shareOfTime = (ns) => ns / (data.ns || 1);

const figure = (title, value, show) => ({ title, value, show, kind: "number" });
const unlessZero = (show) => (value) => (value ? show(value) : "");
const source = (place) => ({ title: "Source", value: (row) => shortPlace(place(row)), tip: place, kind: "code" });
const listItems = (lines) => lines.map((line) => element("li", {}, line));

/** The bounds of these ops, with their time, the costliest first. */
function timeByBound(ops) {
  return groupBy(ops, (op) => op.bound)
    .map(([bound, alike]) => [bound, sum(alike, (op) => op.totalNs)])
    .sort((a, b) => b[1] - a[1]);
}

function showOverview() {
  document.title = `${data.file} · ttc profile`;
  for (const id of ["file", "title", "disclaimer"]) byId(id).textContent = data[id];
  for (const { name, unit, value } of data.totals.filter((total) => total.value)) {
    byId("totals").append(element("div", {}, element("dt", {}, name), element("dd", {}, text[unit](value))));
  }
  byId("legend").append(element("span", { class: "hint" }, "Estimated time, by what bounds each op:"));
  for (const [bound, ns] of timeByBound(data.ops).filter(([, ns]) => ns)) {
    byId("bounds").append(element("div", { style: `flex: ${ns}; background: ${boundColour(bound)}` }));
    byId("legend").append(boundLabel(bound, ` ${text.percent(shareOfTime(ns))}`));
  }
  byId("caveats").append(...listItems(data.caveats));
}

function showOps() {
  const grouping = byId("grouping").value;
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const searched = (op) => [op.name, op.location, op.bound, op.inputs, op.results].join(" ").toLowerCase();
  const ops = data.ops.filter((op) => words.every((word) => !word || searched(op).includes(word)));
  const rows = groupBy(ops, (op) => op[grouping || "index"]).map(([, alike]) => ({
    op: alike.reduce((costliest, op) => (op.totalNs > costliest.totalNs ? op : costliest)),
    names: [...new Set(alike.map((op) => op.name))].join(", "),
    bound: timeByBound(alike)[0][0],
    runs: sum(alike, (op) => op.runs),
    ns: sum(alike, (op) => op.totalNs),
    kernelNs: sum(alike, (op) => op.kernelNs * op.runs),
    flops: sum(alike, (op) => op.flops * op.runs),
    dramBytes: sum(alike, (op) => op.dramBytes * op.runs),
  }));
  const shareBar = (share) => element("span", { class: "share", style: `--share: ${100 * share}%` }, text.percent(share));
  const ofOneOp = (...columns) => (grouping ? [] : columns);
  const columns = [
    ...ofOneOp(figure("#", (row) => row.op.index, String)),
    { title: "Op", value: (row) => row.names },
    ...(grouping === "name" ? [] : [source((row) => (grouping ? row.op.line : row.op.location))]),
    ...ofOneOp({ title: "Result", value: (row) => row.op.results.map(([type]) => type).join(", "), kind: "code" }),
    { title: "Bound", value: (row) => row.bound, show: (bound) => boundLabel(bound) },
    figure("Estimated time", (row) => row.ns, (ns, row) => (row.bound === "host" ? "not estimated" : text.ns(ns))),
    figure("Share", (row) => shareOfTime(row.ns), shareBar),
    figure("Runs", (row) => row.runs, text.count),
    ...ofOneOp(figure("Cores", (row) => row.op.cores, unlessZero(String))),
    figure("DRAM traffic", (row) => row.dramBytes, unlessZero(text.bytes)),
    figure("Est. TFLOP/s", (row) => row.flops / (row.kernelNs || 1) / 1e3, unlessZero((rate) => rate.toPrecision(3))),
  ];
  showTable(byId("ops"), columns, rows, { sortedBy: "Estimated time", onChoose: (row) => choose(row.op) });
  const ns = sum(ops, (op) => op.totalNs);
  byId("matched").textContent = `${text.count(ops.length)} ops, ${text.ns(ns)} estimated`;
}

function choose(op) {
  const tensors = (side, listed) =>
    listed.map(([type, placement, name]) => element("p", { class: "code" }, `${side} ${type} · ${placement} ${name}`));
  const run = `each run is estimated at ${text.ns(op.kernelNs)} in kernels, after a gap of ${text.ns(op.ns - op.kernelNs)}`;
  const time = op.bound === "host" ? "runs on the host, whose time is not estimated" : run;
  byId("details").replaceChildren(
    element("p", { title: op.location }, element("b", {}, describe(op)), `: ${time}`),
    ...tensors("in\u00a0", op.inputs),
    ...tensors("out", op.results),
  );
  for (const outline of outlines) outline(op);
}

function showMemory(id) {
  const usage = data[id];
  drawMemory(byId(`${id}-chart`), data, usage, describe, choose);
  const during = usage.peakOp === null ? "" : ` during ${describe(data.ops[usage.peakOp])}`;
  byId(`${id}-peak`).textContent = `Alive at the peak of ${text.bytes(usage.peak)}`;
  byId(`${id}-peak`).append(element("span", { class: "hint" }, during));
  const columns = [
    figure("Size", (held) => held.bytes, text.bytes),
    { title: "Tensor", value: (held) => held.name },
    { title: "Type", value: (held) => held.type, tip: (held) => `${held.type} ${held.placement}`, kind: "code" },
    source((held) => held.location),
  ];
  showTable(byId(`${id}-held`), columns, usage.held, { sortedBy: "Size" });
}

function showComparison(other) {
  const signed = (show) => (change) =>
    element("span", { class: change < 0 ? "better" : change > 0 ? "worse" : "" }, (change > 0 ? "+" : "") + show(change));
  const totals = data.totals.map((total, index) => ({ ...total, other: other.totals[index].value }));
  const amount = (value, total) => text[total.unit](value);
  const ratio = (change, total) => (total.other ? signed(text.percent)(change) : "");
  byId("against").hidden = false;
  byId("other").append(other.file, " ", element("span", { class: "hint" }, other.title));
  byId("other-caveats").append(...listItems(other.caveats));
  const totalColumns = [
    { title: "Total", value: (total) => total.name },
    figure("This", (total) => total.value, amount),
    figure("Other", (total) => total.other, amount),
    figure("Change", (total) => (total.other ? total.value / total.other - 1 : 0), ratio),
  ];
  showTable(byId("changed-totals"), totalColumns, totals.filter((total) => total.value || total.other));
  const changes = [
    figure("Change", (row) => row.this.ns - row.other.ns, signed(text.ns)),
    figure("This", (row) => row.this.ns, text.ns),
    figure("Other", (row) => row.other.ns, text.ns),
    figure("Runs", (row) => row.this.runs, text.count),
    figure("Other runs", (row) => row.other.runs, text.count),
  ];
  showTable(byId("changed-kinds"), [{ title: "Op", value: (row) => row.key }, ...changes], other.byKind);
  showTable(byId("changed-lines"), [source((row) => row.key), ...changes], other.byLine);
}

const outlines = [drawRoofline(byId("roofline"), data, describe, choose), drawCores(byId("cores"), data)];
showOverview();
showOps();
showMemory("l1");
showMemory("dram");
if (data.against) showComparison(data.against);
byId("grouping").onchange = byId("filter").oninput = showOps;
byId("ops").querySelector("tbody tr")?.click();
