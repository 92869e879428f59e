// One run: its facts and questions, four tabs, and a panel for the chosen phase or step.

import { actionButtons } from "./actions.js";
import { diffView } from "./diff.js";
import { fill, h, redraw } from "./dom.js";
import { createGraph } from "./graph.js";
import { inFlight } from "./in_flight.js";
import { badge, later, loading, problem } from "./parts.js";
import { findingsView, phasePanel } from "./phase.js";
import { place, setOptions } from "./place.js";
import { createQuestions } from "./questions.js";
import { runAbout, runAttempts, runFacts, runResult, runTrouble } from "./run_summary.js";
import { RunState } from "./run_state.js";
import { stepPanel } from "./step.js";
import { createTimeline } from "./timeline.js";
import { t } from "./words.js";

const CHANGES_MS = 4000;
const TABS = { graph: t("Graph"), timeline: t("Timeline"), changes: t("Changes"), result: t("Result") };

// Returns the function that reads the run again and draws it. `acted` asks for that soon.
export function showRun(main, source, signal, acted) {
  const state = new RunState(source);
  const { options } = place();
  let tab = Object.hasOwn(TABS, options.tab) ? options.tab : "graph";
  let chosen = { phase: options.phase, step: options.step };

  const [title, actions, about, facts] = [h("h1"), h("div.inline"), h("p.about"), h("dl.tiles")];
  const [trouble, outcome, answered, attempts] = [h("div"), h("div"), h("div"), h("div")];
  const act = source.act && ((action, body) => source.act(action, body).finally(acted));
  const questions = createQuestions(act, answered);
  let changesDrawn = 0;
  const [tabs, panel] = [
    h("div.tabs", { role: "tablist" }),
    h("aside.panel.card", { "aria-label": t("Details") }),
  ];
  const graph = createGraph(state, choose, signal);
  const timeline = createTimeline(state, choose, signal);
  const panes = {
    graph: graph.element,
    timeline: timeline.element,
    changes: h("div.padded"),
    result: h("div.padded"),
  };
  const stage = h("div.stage.card", { role: "tabpanel" }, Object.values(panes));
  const heading = h("div.heading", h("div", title, about), actions);
  const news = [attempts, outcome, trouble, questions.element, answered];
  const page = h("div", heading, news, facts, tabs, h("div.split", stage, panel));
  facts.after(inFlight(state, signal));
  fill(main, loading());

  function choose(next) {
    const [focused, opens] = [panel.contains(document.activeElement), panel.hidden];
    chosen = next;
    if (tab === "changes" || tab === "result") tab = "graph";
    setOptions({ tab, phase: next.phase, step: next.step });
    drawBody();
    ({ graph, timeline })[tab].reveal(chosen);
    panel.scrollTop = 0;
    if (panel.hidden)
      stage.querySelector(":scope > :not([hidden]) :is([role=tree], .node)")?.focus({ preventScroll: true });
    else if (focused && !panel.contains(document.activeElement)) panel.querySelector("h2").focus();
    else if (opens) panel.scrollIntoView({ block: "nearest" });
  }

  function tabButton([name, label], index) {
    const onclick = () => {
      tab = name;
      setOptions({ tab });
      drawBody();
      ({ graph, timeline })[tab]?.reveal(chosen);
    };
    const properties = {
      role: "tab",
      "aria-selected": name === tab,
      "aria-keyshortcuts": index + 1,
      "data-key": name,
    };
    return h("button", { ...properties, onclick }, label);
  }

  function drawPanel() {
    const [step, phase] = [state.steps.get(chosen.step), state.phases.get(chosen.phase)];
    panel.hidden = !(step || phase) || !["graph", "timeline"].includes(tab);
    if (panel.hidden) return;
    const own = state.stepsOf(step?.phase ?? phase.path);
    const version = step
      ? [step, own.at(-1) === step]
      : [phase.path, phase.status, phase.attempt, own.length];
    redraw(panel, version, () => (step ? stepPanel(state, step, choose) : phasePanel(state, phase, choose)));
  }

  function drawBody() {
    const { run } = state;
    redraw(tabs, tab, () => Object.entries(TABS).map(tabButton));
    for (const name in panes) panes[name].hidden = name !== tab;
    drawPanel();
    if (tab === "graph") graph.draw(chosen);
    if (tab === "timeline") timeline.draw(chosen);
    if (tab === "result") redraw(panes.result, [run.status, run.epoch, run.notices], drawResult);
    if (tab === "changes") drawChanges();
  }

  function drawResult() {
    const review = [...state.phases.values()].findLast(
      (each) => each.kind === "review" && each.status === "succeeded",
    );
    return [review && later(() => source.phase(review.path), findingsView), runResult(state.run)];
  }

  // A running command changes files without a record, so the diff is read again for as long as the run goes on.
  function drawChanges() {
    const { run } = state;
    const version =
      run.status === "running" ? Math.floor(Date.now() / CHANGES_MS) : `${run.status} ${run.seq}`;
    if (version === changesDrawn) return;
    if (!changesDrawn) fill(panes.changes, loading());
    changesDrawn = version;
    const show = (data, draw) => version === changesDrawn && redraw(panes.changes, data, draw);
    source.diff("").then(
      (diff) => show(diff, () => diffView(diff)),
      (error) => show(error.message, () => problem(error.message)),
    );
  }

  function draw() {
    if (signal.aborted) return;
    const { run } = state;
    if (!page.isConnected) fill(main, page);
    document.title = `${run.questions.length ? "(?) " : ""}${run.workflow} · ${run.run_id} · MewCode`;
    redraw(title, run.status, () => [run.workflow, badge(run.status)]);
    redraw(about, run.run_id, () => runAbout(run));
    redraw(trouble, [run.status, run.error, run.standing], () => runTrouble(state, choose));
    if (source.act) redraw(attempts, run.attempts, () => runAttempts(run, source.attempt));
    redraw(facts, [run.usage, run.seconds, run.budget, state.steps.size, state.loadingSteps], () =>
      runFacts(state),
    );
    if (act)
      redraw(actions, [run.status, run.actions, run.error], () =>
        actionButtons(run, source, act, fill(outcome)),
      );
    questions.draw(run);
    if (!["running", "waiting"].includes(run.status)) answered.querySelector(".good")?.remove();
    drawBody();
  }

  return async () => {
    await state.refresh(draw);
    if (tab === "changes" && !signal.aborted) drawChanges();
    return state.run;
  };
}
