// The panel of a phase: its steps, its result and its changes.

import { diffView, linesView } from "./diff.js";
import { h } from "./dom.js";
import { cost, count, duration, joined, short, timeOfDay, tokensOf } from "./format.js";
import { panelHeading } from "./panel.js";
import { badge, folded, inBatches, later, textBlock } from "./parts.js";
import { stepLabel } from "./step.js";
import { t } from "./words.js";

const STEPS_SHOWN = 100;
const TONES = { critical: "bad", high: "bad", medium: "held" };

function findingView({ file, line, severity, title, detail, lines }) {
  const rows = lines.map(({ number, added, text }) => ({
    kind: added ? "added" : "same",
    numbers: [number],
    text,
  }));
  const end = lines.findLastIndex((each) => each.number <= line) + 1;
  return h(
    "section.finding",
    h("code", line ? `${file}:${line}` : file),
    linesView(rows.slice(0, end)),
    h(`div.notice.${TONES[severity] ?? "calm"}`, h("strong", `${severity}: ${title}`), "\n", detail),
    linesView(rows.slice(end)),
  );
}

export const findingsView = ({ findings }) => findings.map(findingView);

function resultView({ result, command, question, answered, findings }) {
  const given = [textBlock(t("Command"), command), textBlock(t("Question"), question, { prose: true })];
  if (!result) return given;
  const hasStreams = "stdout" in result;
  return [
    given,
    answered && h("p.muted", answered),
    !hasStreams && textBlock(t("Text"), result.text, { prose: true }),
    textBlock(t("Note"), result.note, { prose: true }),
    textBlock("stdout", result.stdout),
    textBlock("stderr", result.stderr),
    findings.length ? findingsView({ findings }) : textBlock(t("Output"), result.output),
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
  let item = phase;
  while (item && item.kind !== "item") item = state.phases.get(item.parent);
  const isCutShort = ["running", "interrupted"].includes(phase.status) && state.source.act;
  return [
    panelHeading([phase.path.replaceAll("@", ""), badge(phase.status)], choose),
    h("p.muted", facts),
    phase !== item && phase.description && h("p", phase.description),
    phase.status === "pending" && h("p.muted", t("The run has not reached this phase.")),
    textBlock(t("Item"), item?.description),
    phase.status === "waiting"
      ? h("p.notice.held", phase.message)
      : textBlock(t(phase.allowed ? "Error (the run went on)" : "Error"), phase.message, {
          prose: true,
          tone: "bad",
        }),
    steps.length > 0 &&
      h(
        "section.block",
        h("header", h("h3", t("Steps ({})", count(steps.length)))),
        inBatches(steps, STEPS_SHOWN, stepButton),
      ),
    phase.started && !isGroup && later(() => state.source.phase(phase.path), resultView),
    (phase.changed > 0 || (isCutShort && ["agent", "execute", "run"].includes(phase.kind))) &&
      h(
        "section.block",
        h("header", h("h3", t("Changes"))),
        later(() => state.source.diff(phase.path), diffView),
      ),
  ];
}
