// The panel of a phase: its steps, its result and its changes.

import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { cost, count, duration, joined, short, timeOfDay, tokensOf } from "./format.js";
import { panelHeading } from "./panel.js";
import { badge, folded, inBatches, later, textBlock } from "./parts.js";
import { stepLabel } from "./step.js";
import { t } from "./words.js";

const STEPS_SHOWN = 100;

function resultView({ result }) {
  if (!result) return null;
  const hasStreams = "stdout" in result;
  return [
    !hasStreams && textBlock(t("Text"), result.text, { prose: true }),
    textBlock(t("Note"), result.note, { prose: true }),
    textBlock("stdout", result.stdout),
    textBlock("stderr", result.stderr),
    textBlock(t("Output"), result.output),
    folded(t("Whole result"), () => textBlock("JSON", result)),
  ];
}

export function phasePanel(state, phase, choose) {
  const steps = state.stepsOf(phase.path);
  const stepButton = (step) =>
    h("button.step", { "data-key": step.key, onclick: () => choose({ step: step.key }) }, stepLabel(step));
  const over = phase.started && phase.status !== "running";
  const facts = joined(
    phase.kind,
    phase.started && timeOfDay(phase.started),
    over && duration(phase.seconds),
    tokensOf(phase.usage) && t("{} tokens", short(tokensOf(phase.usage))),
    cost(phase.usage),
    phase.attempt > 1 && t("attempt {}", phase.attempt),
  );
  const isGroup = ["iteration", "item", "finally"].includes(phase.kind);
  return [
    panelHeading([phase.path.replaceAll("@", ""), badge(phase.status)], choose),
    h("p.muted", facts),
    phase.description && h("p", phase.description),
    phase.status === "pending" && h("p.muted", t("The run has not reached this phase.")),
    textBlock(t(phase.allowed ? "Error (the run went on)" : "Error"), phase.message, {
      prose: true,
      tone: "bad",
    }),
    steps.length > 0 &&
      h(
        "section.block",
        h("header", h("h3", t("Steps ({})", count(steps.length)))),
        inBatches(steps, STEPS_SHOWN, stepButton),
      ),
    over && !isGroup && later(() => state.source.phase(phase.path), resultView),
    phase.changed > 0 &&
      h(
        "section.block",
        h("header", h("h3", t("Changes"))),
        later(() => state.source.diff(phase.path), diffView),
      ),
  ];
}
