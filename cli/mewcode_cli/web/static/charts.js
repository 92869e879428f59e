// Bar charts, as plain elements, so that their text keeps its size at any width.

import { fill, h } from "./dom.js";

// The least of 1, 2, 4 and 10 times a power of ten that is at least `value`.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 10].find((step) => step * power >= value);
}

// Each point is {label, value, words}. Pointing at one, or the arrow keys, shows its words.
export function columnChart({ title, points, format, tone, most }) {
  const top = most ?? roundUp(Math.max(...points.map((point) => point.value ?? 0)) || 1);
  const reading = h("span.muted", { "aria-live": "polite" });
  let at = points.length;
  const read = (index) => {
    at = Math.max(0, Math.min(index, points.length - 1));
    columns.forEach((column, each) => column.classList.toggle("read", each === at));
    fill(reading, `${points[at].label}: ${points[at].words}`);
  };
  const columns = points.map(({ value }, index) =>
    h(
      "div.column",
      { onpointerenter: () => read(index) },
      value != null && h("span", { style: { height: `${(100 * value) / top}%` } }),
    ),
  );
  const onkeydown = ({ key }) =>
    ({ ArrowLeft: 1, ArrowRight: 1 })[key] && read(at + (key === "ArrowLeft" ? -1 : 1));
  const labelled = new Set([0, Math.floor((points.length - 1) / 2), points.length - 1]);
  read(at);
  return h(
    "section.card.padded",
    h("header.chart-heading", h("h2", title), reading),
    h(
      `div.chart.${tone}`,
      h(
        "div.scale",
        [1, 0.5, 0].map((share) => h("span", format(top * share))),
      ),
      h(
        "div.columns",
        { tabindex: 0, role: "group", "aria-label": title, "data-key": title, onkeydown },
        columns,
      ),
      h(
        "div.days",
        [...labelled].map((index) => h("span", points[index].label)),
      ),
    ),
  );
}

export function barCell(share, words, tone) {
  const bar = h(`span.${tone}`, { style: { width: `${100 * (share ?? 0)}%` } });
  return h("div.bar-cell", h("div.meter", bar), h("span.number", words));
}
