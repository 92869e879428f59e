// A run as nested boxes, joined by what each phase waits for. A loop shows one round at a time.

import { fill, h, onResize, svg, unlessPressed } from "./dom.js";
import { cost, count, duration, joined } from "./format.js";
import { empty, mark, statusWords, toneOf } from "./parts.js";
import { t } from "./words.js";

const ROUNDS_SHOWN = 8;
const isRound = (phase) => phase.kind === "iteration" || phase.kind === "item";

// Each phase goes below all that it needs, in the first one's column if that is free.
function arrange(phases) {
  const byPath = new Map(phases.map((phase) => [phase.path, phase]));
  const [cells, taken] = [new Map(), new Set()];
  function cellOf(phase) {
    if (cells.has(phase)) return cells.get(phase);
    const above = phase.needs.filter((path) => byPath.has(path)).map((path) => cellOf(byPath.get(path)));
    const row = 1 + Math.max(0, ...above.map((cell) => cell.row));
    let column = above[0]?.column ?? 1;
    while (taken.has(`${row} ${column}`)) column += 1;
    taken.add(`${row} ${column}`);
    return cells.set(phase, { row, column }).get(phase);
  }
  return phases.map(cellOf);
}

// The round that most deserves a look.
function liveliest(rounds) {
  const toned = (tone) =>
    rounds.find((round) => toneOf(round.status) === tone && round.status !== "rolled_back");
  // An early failure of a loop is history once a later round has passed.
  const isLoop = rounds[0]?.kind === "iteration";
  return (
    toned("busy") ??
    toned("held") ??
    (isLoop ? null : toned("bad")) ??
    rounds.findLast((each) => each.started) ??
    rounds[0]
  );
}

export function createGraph(state, choose, signal) {
  const canvas = h("div.canvas");
  const element = h("div.graph", { onkeydown: moveFocus }, canvas);
  const picked = new Map();
  let [boxes, edges, selected, revealed] = [new Map(), null, null, null];
  let following = true;
  const renderWhenFree = unlessPressed(element, signal, render);
  for (const name of ["wheel", "pointerdown", "keydown"]) {
    element.addEventListener(name, () => (following = false), { passive: true });
  }

  function moveFocus(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const all = [...canvas.querySelectorAll(".node")];
    if (!step || !all.includes(event.target)) return;
    event.preventDefault();
    all[all.indexOf(event.target) + step]?.focus();
  }

  function roundPicker(parent, rounds, shown) {
    const at = rounds.indexOf(shown);
    const start = Math.max(0, Math.min(at - ROUNDS_SHOWN / 2, rounds.length - ROUNDS_SHOWN));
    const button = (selector, key, round, label, text) => {
      const onclick = () => {
        picked.set(parent.path, round.path);
        render();
      };
      const properties = { "data-key": `${parent.path} ${key}`, "aria-label": label, title: label };
      return h(selector, { ...properties, "aria-pressed": round === shown, onclick }, text);
    };
    const chip = (round) =>
      button(
        `button.chip.${toneOf(round.status)}`,
        round.id,
        round,
        joined(`${round.id}: ${statusWords(round.status)}`, round.description),
        round.id,
      );
    const failed = rounds.filter((round) => toneOf(round.status) === "bad");
    const nextFailed = failed.find((round) => round.order > shown.order) ?? failed[0];
    const [before, after] = [
      rounds[Math.max(0, at - ROUNDS_SHOWN)],
      rounds[at + ROUNDS_SHOWN] ?? rounds.at(-1),
    ];
    return h(
      "div.rounds",
      start > 0 && button("button.chip", "before", before, t("Earlier"), "‹"),
      rounds.slice(start, start + ROUNDS_SHOWN).map(chip),
      start + ROUNDS_SHOWN < rounds.length && button("button.chip", "after", after, t("Later"), "›"),
      rounds.length > ROUNDS_SHOWN &&
        nextFailed &&
        button("button.link", "failed", nextFailed, t("Next failed"), t("{} failed", count(failed.length))),
    );
  }

  function box(phase) {
    const children = state.childrenOf(phase.path);
    const rounds = children.filter(isRound);
    const shown = rounds.find((round) => round.path === picked.get(phase.path)) ?? liveliest(rounds);
    const isFolded = phase.status === "skipped" || (phase.status === "pending" && phase.kind === "call");
    const inside = isFolded ? [] : shown ? state.childrenOf(shown.path) : children;
    const lost = ["failed", "rolled_back"].map((status) => [
      status,
      rounds.filter((each) => each.status === status).length,
    ]);
    const cameToNothing = phase.status === "succeeded" && lost.find(([, n]) => n && n === rounds.length);
    const status = cameToNothing ? cameToNothing[0] : phase.status;
    const kind = joined(
      phase.kind !== phase.id && phase.kind,
      rounds.length > 1 && `×${count(rounds.length)}`,
    );
    const isPassedOver = phase.status === "pending" && ["succeeded", "cancelled"].includes(state.run.status);
    const facts = joined(
      isPassedOver ? t("not reached") : phase.status !== "succeeded" && statusWords(phase.status),
      phase.allowed && t("allowed"),
      ...lost.map(([each, number]) => number && `${count(number)} ${statusWords(each)}`),
      phase.started && duration(phase.seconds),
      cost(phase.usage),
      phase.attempt > 1 && t("attempt {}", phase.attempt),
    );
    const properties = {
      "data-key": phase.path,
      "aria-pressed": phase.path === selected,
      title: phase.description,
    };
    const head = h(
      "button.node",
      { ...properties, onclick: () => choose({ phase: phase.path }) },
      mark(status),
      h("span.name", phase.id, " ", h("span.kind", kind)),
      h("span.facts", facts),
    );
    const drawn = h(`div.box.${toneOf(status)}.${inside.length ? "group" : "leaf"}`, head);
    if (shown?.started) drawn.append(roundPicker(phase, rounds, shown));
    const note =
      shown?.started &&
      joined(shown.status === "rolled_back" && statusWords(shown.status), shown.description);
    if (note) drawn.append(h("p.round-note.gist.muted", note));
    if (inside.length) drawn.append(flow(inside));
    boxes.set(phase.path, drawn);
    return drawn;
  }

  function flow(phases) {
    const [cells, drawn] = [arrange(phases), phases.map(box)];
    cells.forEach(({ row, column }, index) => (drawn[index].style.gridArea = `${row} / ${column}`));
    return h("div.flow", drawn);
  }

  function drawEdges() {
    const origin = canvas.getBoundingClientRect();
    const point = (path, side) => {
      const area = boxes.get(path).getBoundingClientRect();
      return [area.left + area.width / 2 - origin.left, area[side] - origin.top];
    };
    const edge = (from, phase) => {
      const [[x1, y1], [x2, y2]] = [point(from, "bottom"), point(phase.path, "top")];
      const line = `M${x1} ${y1}V${y2 - 26}C${x1} ${y2 - 10} ${x2} ${y2 - 22} ${x2} ${y2 - 6}v5`;
      return svg(`path.${phase.started ? "taken" : "ahead"}`, { d: `${line}m-4 -5l4 5l4 -5` });
    };
    const shown = [...boxes.keys()].map((path) => state.phases.get(path)).filter(Boolean);
    if (edges)
      fill(
        edges,
        shown.map((phase) => phase.needs.filter((from) => boxes.has(from)).map((from) => edge(from, phase))),
      );
  }

  function render() {
    [boxes, edges] = [new Map(), svg("svg.edges", { "aria-hidden": true })];
    const top = state.childrenOf("");
    fill(canvas, top.length ? [flow(top), edges] : empty(t("No phase has begun")));
    drawEdges();
    if (following) follow();
  }

  // Until the reader takes over, keeps in sight the place where the run is, or where it stopped.
  function follow() {
    const target =
      boxes.get(selected) ??
      canvas.querySelector(".leaf.busy, .leaf.held") ??
      [...canvas.querySelectorAll(".leaf.bad")].pop();
    element.scrollLeft = (element.scrollWidth - element.clientWidth) / 2;
    if (!target || (!selected && state.run.status === "succeeded")) return;
    const [area, frame] = [target.getBoundingClientRect(), element.getBoundingClientRect()];
    const height = Math.max(area.height, Math.min(frame.bottom, innerHeight) - frame.top);
    if (area.top < frame.top || area.bottom > frame.top + height) {
      element.scrollTop += area.top - frame.top - Math.max(0, height - area.height) / 2;
    }
  }

  onResize(canvas, signal, drawEdges);
  return {
    element,
    draw(chosen) {
      selected = state.steps.get(chosen.step)?.phase ?? chosen.phase;
      // A new choice opens the rounds that hold it; after that, the reader may leave them.
      let phase = selected === revealed ? null : state.phases.get(selected);
      for (revealed = selected; phase; phase = state.phases.get(phase.parent))
        picked.set(phase.parent, phase.path);
      renderWhenFree();
    },
    reveal: () => boxes.get(selected)?.firstChild.scrollIntoView({ block: "nearest", inline: "nearest" }),
  };
}
