// Every phase and step as a bar on the run's clock. Only the rows in sight are in the page.

import { fill, h, onResize, unlessPressed } from "./dom.js";
import { cost, count, duration } from "./format.js";
import { empty, loading, mark, toneOf } from "./parts.js";
import { stepLabel, stepWords } from "./step.js";
import { t } from "./words.js";

const ROW_HEIGHT = 30;
const SPARE_ROWS = 8;
const TICKS = [0, 0.5, 1];

// The tree as rows. With `matches`, only what matches, below its parents.
function flatten(state, closed, matches) {
  const rows = [];
  function visit(phase, depth) {
    if (phase.status === "pending") return;
    const [steps, children] = [state.stepsOf(phase.path), state.childrenOf(phase.path)];
    const open = Boolean(matches) || !closed.has(phase.path);
    const row = { phase, depth, id: phase.path, open: steps.length + children.length ? open : null };
    const length = rows.push(row);
    for (const step of open ? steps : []) {
      const nested = { step, depth: depth + 1 + (step.agent !== step.phase), id: step.key };
      if (!matches || matches(nested)) rows.push(nested);
    }
    for (const child of open ? children : []) visit(child, depth + 1);
    if (matches && rows.length === length && !matches(row)) rows.pop();
  }
  for (const phase of state.childrenOf("")) visit(phase, 0);
  return rows;
}

function matcher(text, onlyFailed) {
  const wanted = text.trim().toLowerCase();
  if (!wanted && !onlyFailed) return null;
  return ({ phase, step }) => {
    if (onlyFailed && !(step ? step.is_error : toneOf(phase.status) === "bad")) return false;
    const words = step ? `${stepWords(step).join(" ")} ${step.preview}` : `${phase.path} ${phase.message}`;
    return words.toLowerCase().includes(wanted);
  };
}

export function createTimeline(state, choose, signal) {
  const closed = new Set();
  const label = t("Filter phases and steps");
  const search = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
  });
  const onlyFailed = h("input", { type: "checkbox" });
  const [total, axis, sheet] = [h("span.muted"), h("div.track"), h("div.sheet")];
  const tree = { role: "tree", tabindex: 0, "aria-label": t("Timeline") };
  const list = h("div.rows", { ...tree, onscroll: paint, onkeydown, onclick }, sheet);
  const oninput = () => {
    list.scrollTop = 0;
    layOut();
  };
  const tools = h("div.tools.inline", { oninput }, search, h("label", onlyFailed, t("Failed only")), total);
  const element = h("div.timeline", tools, h("div.row.axis", h("span"), axis), list);
  let [rows, selected, at] = [[], null, -1];

  const pick = (row) => row && choose(row.step ? { step: row.id } : { phase: row.id });

  function toggle(row) {
    if (!closed.delete(row.id)) closed.add(row.id);
    layOut();
  }

  function onclick({ target }) {
    const row = rows[target.closest(".row")?.dataset.index];
    if (target.matches(".twist") && row.open != null) toggle(row);
    else pick(row);
  }

  function onkeydown(event) {
    const page = Math.floor(list.clientHeight / ROW_HEIGHT);
    const to = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: Infinity,
    };
    const row = rows[at];
    if (event.key in to) pick(rows[Math.max(0, Math.min(to[event.key], rows.length - 1))]);
    else if (row && event.key === (row.open ? "ArrowLeft" : "ArrowRight") && row.open != null) toggle(row);
    else if (row && event.key === "ArrowLeft")
      pick(rows.findLast((each, i) => i < at && each.depth < row.depth));
    else return;
    event.preventDefault();
  }

  function drawRow({ phase, step, depth, open }, index) {
    const item = phase ?? step;
    const share = (seconds) => `${Math.min(100, (100 * seconds) / (state.run.seconds || 1))}%`;
    const tone = phase
      ? toneOf(phase.status)
      : step.is_error
        ? "bad"
        : step.type === "reply"
          ? "accent"
          : "calm";
    const style = { left: `min(${share(item.offset)}, 100% - 3px)`, width: share(item.seconds) };
    const words = step
      ? stepLabel(step)
      : [mark(phase.status), h("strong", phase.id), phase.kind !== phase.id && h("span.muted", phase.kind)];
    const aria = {
      role: "treeitem",
      "aria-level": depth + 1,
      "aria-selected": index === at,
      "aria-expanded": open,
    };
    return h(
      "div.row",
      { ...aria, id: `row-${index}`, "data-index": index, style: { top: `${index * ROW_HEIGHT}px` } },
      h("span.label", { style: { paddingLeft: `${depth * 12}px` } }, h("span.twist"), words),
      h("span.track", item.offset != null && h(`span.span.${tone}`, { style })),
      h("span.number", item.seconds > 0 && duration(item.seconds)),
      h("span.number.wide", cost(item.usage)),
    );
  }

  function paint() {
    if (!rows.length) return fill(sheet, state.loadingSteps ? loading() : empty(t("Nothing to show")));
    const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const last = first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    list.setAttribute("aria-activedescendant", at >= first && at < last ? `row-${at}` : "");
    return fill(
      sheet,
      rows.slice(first, last).map((row, index) => drawRow(row, first + index)),
    );
  }

  function layOut() {
    const atEnd = list.scrollTop > 0 && list.scrollTop + list.clientHeight >= list.scrollHeight - ROW_HEIGHT;
    rows = flatten(state, closed, matcher(search.value, onlyFailed.checked));
    at = rows.findIndex((row) => row.id === selected);
    sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
    if (atEnd && state.run.status === "running") list.scrollTop = list.scrollHeight;
    fill(total, state.loadingSteps ? t("Loading…") : t("{} rows", count(rows.length)));
    fill(
      axis,
      TICKS.map((share) => h("span", share ? duration(share * state.run.seconds) : "0")),
    );
    paint();
  }

  const layOutWhenFree = unlessPressed(list, signal, layOut);
  onResize(list, signal, paint);
  return {
    element,
    draw(chosen) {
      selected = chosen.step ?? chosen.phase;
      layOutWhenFree();
    },
    reveal() {
      if (at < 0) return;
      const top = at * ROW_HEIGHT;
      list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
      paint();
    },
  };
}
