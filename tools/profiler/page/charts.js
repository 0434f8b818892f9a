// The roofline, the grid of cores, and memory over time.

const MAX_POINTS = 1500;

const tooltip = (words) => shape("title", {}, words);
const label = (x, y, words, anchor = "middle", more = {}) => shape("text", { x, y, "text-anchor": anchor, ...more }, words);
const rule = (x1, y1, x2, y2, kind = "grid") => shape("line", { x1, y1, x2, y2, class: kind });

function logScale(low, high, from, to) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const scale = (value) => from + ((Math.log10(value) - first) / (last - first)) * (to - from);
  scale.ticks = Array.from({ length: last - first + 1 }, (_, step) => 10 ** (first + step));
  return scale;
}

/** Round values from 0 up to `high`. */
function roundTicks(high) {
  const power = 10 ** Math.floor(Math.log10(high / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => high / size <= 6);
  return Array.from({ length: Math.floor(high / step) + 1 }, (_, count) => count * step);
}

/** Returns a function that outlines the point of an op. Ops with equal figures share a point. */
function drawRoofline(svg, data, describe, onChoose) {
  const [left, right, apart, top, bottom] = [84, 545, 605, 12, 292];
  const computing = data.ops.filter((op) => op.flops && op.kernelNs && op.runs);
  const points = groupBy(computing, (op) => [op.name, op.flops, op.dramBytes, op.kernelNs, op.bound].join())
    .map(([, ops]) => ({ ops, op: ops[0], ns: sum(ops, (op) => op.totalNs) }))
    .sort((a, b) => b.ns - a.ns)
    .slice(0, MAX_POINTS);
  const rate = (op) => op.flops / op.kernelNs;
  const intensities = points.filter(({ op }) => op.dramBytes).map(({ op }) => op.flops / op.dramBytes);
  const peak = Math.max(...Object.values(data.peakFlopsPerNs));
  const x = logScale(Math.min(1, ...intensities), Math.max((2 * peak) / data.dramBytesPerNs, ...intensities), left, right);
  const y = logScale(Math.min(x.ticks[0] * data.dramBytesPerNs, ...points.map(({ op }) => rate(op))), peak, bottom, top);

  for (const tick of x.ticks) {
    svg.append(rule(x(tick), top, x(tick), bottom), label(x(tick), bottom + 15, `${Number(tick.toPrecision(1))}`));
  }
  for (const tick of y.ticks) {
    const words = scaled(tick * 1e3, ["MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"]);
    svg.append(rule(left, y(tick), apart + 25, y(tick)), label(left - 6, y(tick) + 4, words, "end"));
  }
  svg.append(label((left + right) / 2, bottom + 33, "FLOP a byte of DRAM traffic"), label(apart, bottom + 15, "no DRAM"));
  const start = [left, y(x.ticks[0] * data.dramBytesPerNs)];
  for (const [fidelity, roof] of Object.entries(data.peakFlopsPerNs)) {
    const corners = [start, [x(roof / data.dramBytesPerNs), y(roof)], [apart + 25, y(roof)]];
    const words = `${fidelity}: ${Math.round(roof / 1e3)} TFLOP/s`;
    svg.append(shape("polyline", { points: corners.join(" "), class: "roof" }, tooltip(words)));
  }
  const roofs = Object.entries(data.peakFlopsPerNs).map(([name, roof]) => `${name} ${Math.round(roof / 1e3)}`);
  svg.append(label(left + 8, top + 15, `roofs: DRAM ${data.dramBytesPerNs} GB/s; ${roofs.join(", ")} TFLOP/s`, "start"));
  if (!points.length) svg.append(label((left + right) / 2, (top + bottom) / 2, "No op of this program computes."));

  for (const point of points) {
    const { op, ops, ns } = point;
    const place = { cx: op.dramBytes ? x(op.flops / op.dramBytes) : apart, cy: y(rate(op)) };
    const look = { r: Math.max(2.5, 14 * Math.sqrt(ns / points[0].ns)), style: `--colour: ${boundColour(op.bound)}` };
    const words = `${describe(op)}${ops.length > 1 ? ` and ${ops.length - 1} alike` : ""}\n${text.ns(ns)} estimated`;
    point.circle = svg.appendChild(shape("circle", { ...place, ...look, class: "point" }, tooltip(words)));
    point.circle.onclick = () => onChoose(op);
  }
  return (chosen) => points.forEach(({ ops, circle }) => circle.classList.toggle("chosen", ops.includes(chosen)));
}

/** Returns a function that outlines the cores of an op. */
function drawCores(svg, data) {
  const [columns, rows] = data.grid;
  const uses = (op, column, row) => column < op.columns && row * op.columns + column < op.cores;
  const side = 300 / rows;
  const cells = [];
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const busy = sum(data.ops, (op) => (uses(op, column, row) ? op.kernelNs * op.runs : 0)) / (data.ns || 1);
      const [x, y] = [22 + column * side, 22 + row * side];
      const look = { x, y, width: side - 4, height: side - 4, rx: 4, class: "core", "fill-opacity": 0.04 + 0.7 * busy };
      const words = `core ${column}, ${row}: has work for ${text.percent(busy)} of the estimated time`;
      const cell = svg.appendChild(shape("rect", look, tooltip(words)));
      svg.append(label(x + side / 2 - 2, y + side / 2 + 2, `${Math.round(100 * busy)}`, "middle", { class: "busy" }));
      if (!row) svg.append(label(x + side / 2 - 2, 14, `${column}`));
      if (!column) svg.append(label(12, y + side / 2 + 2, `${row}`, "end"));
      cells.push({ cell, column, row });
    }
  }
  drawCoreCounts(svg, data, 50 + columns * side);
  return (op) => cells.forEach(({ cell, column, row }) => cell.classList.toggle("chosen", uses(op, column, row)));
}

/** How the time divides between ops on few cores and ops on many. */
function drawCoreCounts(svg, data, left) {
  const all = data.grid[0] * data.grid[1];
  const kernelNs = (low, high) => sum(data.ops, (op) => (low <= op.cores && op.cores <= high ? op.kernelNs * op.runs : 0));
  const edges = [0, all / 8, all / 4, all / 2, all - 1].map(Math.floor);
  const bands = [
    ["none: waiting for the host or a link", Math.max(0, data.ns - kernelNs(1, all))],
    ...edges.slice(1).map((high, band) => [`${edges[band] + 1} to ${high} cores`, kernelNs(edges[band] + 1, high)]),
    [`all ${all} cores`, kernelNs(all, all)],
  ];
  bands.forEach(([words, ns], band) => {
    const [y, share, width] = [34 + band * 50, ns / (data.ns || 1), 580 - left];
    svg.append(
      label(left, y, words, "start"),
      shape("rect", { x: left, y: y + 7, width, height: 12, rx: 3, class: "core", "fill-opacity": 0.04 }),
      shape("rect", { x: left, y: y + 7, width: width * share, height: 12, rx: 3, class: "core", "fill-opacity": 0.75 }),
      label(630, y + 17, text.percent(share), "end", { class: "busy" }),
    );
  });
}

function drawMemory(svg, data, usage, describe, onChoose) {
  const [left, right, top, bottom] = [60, 620, 16, 168];
  const showsCapacity = usage.peak > usage.capacity / 4;
  const [highest, end] = [showsCapacity ? usage.capacity : 1.15 * usage.peak || 1000, data.ns || 1000];
  const x = (ns) => left + (ns / end) * (right - left);
  const y = (bytes) => bottom - (bytes / highest) * (bottom - top);
  for (const tick of roundTicks(highest)) {
    svg.append(rule(left, y(tick), right, y(tick)), label(left - 6, y(tick) + 4, text.bytes(tick), "end"));
  }
  for (const tick of roundTicks(end)) svg.append(label(x(tick), bottom + 16, text.ns(tick)));
  if (showsCapacity) svg.append(rule(left, top, right, top, "limit"));
  svg.append(label(right, top - 5, `capacity ${text.bytes(usage.capacity)}`, "end"));

  const steps = data.timeline.map(([op, start]) => `H${x(start).toFixed(1)}V${y(usage.during[op]).toFixed(1)}`);
  svg.append(shape("path", { d: `M${left} ${bottom}${steps.join("")}H${x(data.ns)}V${bottom}Z`, class: "level" }));
  const atPeak = data.timeline.find(([op]) => op === usage.peakOp);
  if (atPeak) {
    const middle = atPeak[1] + data.ops[usage.peakOp].ns / 2;
    svg.append(shape("circle", { cx: x(middle), cy: y(usage.peak), r: 4, class: "peak" }));
  }

  const tip = svg.appendChild(tooltip(""));
  function opUnder(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse()).x;
    return data.ops[data.timeline.findLast(([, start]) => x(start) <= at)?.[0]];
  }
  svg.onmousemove = (event) => {
    const op = opUnder(event);
    tip.textContent = op ? `${text.bytes(usage.during[op.index])} during ${describe(op)}` : "";
  };
  svg.onclick = (event) => {
    const op = opUnder(event);
    if (op) onChoose(op);
  };
}
