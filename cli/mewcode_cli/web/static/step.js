// One step of an agent: a prompt, a reply or a tool call, in a line and in full.

import { replacementView } from "./diff.js";
import { h } from "./dom.js";
import { cacheHits, cost, count, duration, joined, percent, timeOfDay } from "./format.js";
import { panelButton, panelHeading } from "./panel.js";
import { folded, later, textBlock } from "./parts.js";
import { t } from "./words.js";

const TYPES = { prompt: t("Prompt"), reply: t("Reply"), note: t("Note"), compaction: t("Compaction") };
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

const helperOf = (step) => step.agent.slice(step.phase.length + 1).replace(/^[^~]*~/, "");

// A name, and what it is about.
export function stepWords(step) {
  if (step.type === "tool") return [step.tool, step.subject || step.preview];
  return [
    TYPES[step.type] ?? step.type,
    step.preview || `→ ${(step.calls ?? []).map((call) => call.tool).join(", ")}`,
  ];
}

export function stepLabel(step) {
  const [name, about] = stepWords(step);
  const tone = step.is_error ? "bad" : ({ reply: "accent", prompt: "busy" }[step.type] ?? "calm");
  const helper = helperOf(step);
  return [
    h(`span.tag.${tone}`, step.is_error && "× ", name),
    helper && h("span.muted", helper),
    h("span.gist", about),
  ];
}

// Each argument apart, so that code is shown with its own lines and not as a JSON string.
function argumentsView(text) {
  let given;
  try {
    given = JSON.parse(text);
  } catch {
    return textBlock(t("Arguments"), text);
  }
  if (given?.constructor !== Object) return textBlock(t("Arguments"), text);
  const { old_string: before, new_string: after, ...others } = given;
  const isEdit = typeof before === "string" && typeof after === "string";
  return [
    Object.entries(isEdit ? others : given).map(([name, value]) => textBlock(name, value)),
    isEdit && h("section.block", h("header", h("h3", t("Edit"))), replacementView(before, after)),
  ];
}

function callView(state, call, choose) {
  const label = [h("span.tag.calm", call.tool), h("span.gist", call.subject)];
  if (!state.steps.has(call.key)) return folded(label, () => argumentsView(call.arguments));
  return h("button.step", { onclick: () => choose({ step: call.key }) }, label);
}

function decisionView({ allowed, layer, reason }) {
  const words = joined(t(allowed ? "Allowed" : "Denied"), layer, reason);
  return h(allowed ? "p.muted" : "p.notice.bad", words);
}

function image({ media_type: type, data }) {
  return (
    IMAGE_TYPES.includes(type) &&
    h("img", { src: `data:${type};base64,${data}`, alt: t("An attached image") })
  );
}

function wholeStep(state, step, choose) {
  const isTool = step.type === "tool";
  const title = isTool ? t(step.is_error ? "Error" : "Result") : t("Text");
  return [
    step.system && folded(t("System prompt"), () => textBlock(t("Text"), step.system, { prose: true })),
    step.thinking && folded(t("Thinking"), () => textBlock(t("Text"), step.thinking, { prose: true })),
    step.decision && decisionView(step.decision),
    isTool && argumentsView(step.arguments),
    textBlock(title, step.text, { prose: !isTool, tone: step.is_error ? "bad" : "plain" }),
    (step.images ?? []).map(image),
    step.calls?.length > 0 &&
      h(
        "section.block",
        h("header", h("h3", t("Tool calls"))),
        step.calls.map((call) => callView(state, call, choose)),
      ),
  ];
}

export function stepPanel(state, step, choose) {
  const siblings = state.stepsOf(step.phase);
  const neighbour = (distance) => {
    const found = siblings[siblings.indexOf(step) + distance];
    return found && { step: found.key };
  };
  const { usage } = step;
  const spend =
    usage &&
    joined(
      step.model,
      t("{} in, {} out", count(usage.input_tokens), count(usage.output_tokens)),
      t("{} cached", percent(cacheHits(usage))),
      cost(usage),
    );
  const facts = joined(
    helperOf(step),
    step.turn && t("turn {}", step.turn),
    timeOfDay(step.at),
    step.seconds && duration(step.seconds),
  );
  const back = h(
    "button.link",
    { onclick: () => choose({ phase: step.phase }) },
    step.phase.replaceAll("@", ""),
  );
  return [
    panelHeading(
      stepWords(step)[0],
      choose,
      panelButton("↑", t("Previous step"), "k", choose, neighbour(-1)),
      panelButton("↓", t("Next step"), "j", choose, neighbour(1)),
    ),
    h("p.muted", back, ` · ${facts}`),
    spend && h("p.muted", spend),
    later(
      () => state.source.step(step.key),
      (whole) => wholeStep(state, whole, choose),
    ),
  ];
}
