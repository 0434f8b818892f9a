"use strict";
// Elements and figures. Text is only ever appended as text, never parsed as markup.

const MAX_FOLDERS = 8;

const byId = (id) => document.getElementById(id);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS(byId("roofline").namespaceURI, tag), attributes, children);
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return [...groups];
}

function scaled(value, units) {
  let step = 0;
  for (; Math.abs(value) >= 1000 && step < units.length - 1; step++) value /= 1000;
  return `${Number(value.toPrecision(4))} ${units[step]}`;
}

const wholeNumbers = new Intl.NumberFormat("en");
const text = {
  ns: (value) => scaled(value, ["ns", "µs", "ms", "s"]),
  bytes: (value) => scaled(value, ["B", "KB", "MB", "GB"]),
  count: (value) => wholeNumbers.format(value),
  percent: (share) => `${(100 * share).toFixed(1)}%`,
};

const boundName = (bound) => ({ dram: "DRAM", noc: "NoC" })[bound] ?? bound;
const boundColour = (bound) => `var(--${bound}, var(--faint))`;

function boundLabel(bound, suffix = "") {
  return element("span", { class: "bound", style: `--colour: ${boundColour(bound)}` }, boundName(bound) + suffix);
}

/** A function that shortens any of these locations to as few folders as tell the files apart. */
function shortener(locations) {
  // After the file come a line and a column, or the name of an ONNX node.
  const split = (location) => (location.match(/^(.*?)((?::\d+){1,2})$/s) ?? location.match(/^(.{0,2}[^:]*)(.*)$/s)).slice(1);
  const tail = (file, parts) => file.split(/[/\\]/).slice(-parts).join("/");
  const short = new Map();
  let files = [...new Set(locations.map((location) => split(location)[0]))];
  for (let parts = 1; files.length && parts <= MAX_FOLDERS; parts++) {
    for (const [name, alike] of groupBy(files, (file) => tail(file, parts))) {
      if (alike.length === 1) short.set(alike[0], name);
    }
    files = files.filter((file) => !short.has(file));
  }
  return (location) => {
    const [file, position] = split(location);
    return (short.get(file) ?? file) + position || "(no source line)";
  };
}
