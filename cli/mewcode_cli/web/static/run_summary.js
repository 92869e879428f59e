// What is said about a run as a whole.

import { h } from "./dom.js";
import { cacheHits, count, dateTime, dollars, duration, percent, short, tokensOf } from "./format.js";
import { empty, textBlock, tile, toneOf } from "./parts.js";
import { t } from "./words.js";

export const runAbout = (run) => [
  h("code", run.run_id),
  h("span", dateTime(run.started)),
  h("span", run.project),
];

function capped(label, spent, cap, format) {
  if (!cap) return tile(label, format(spent));
  const share = (spent ?? 0) / cap;
  const bar = h(`span.${share > 0.9 ? "held" : "accent"}`, { style: { width: percent(Math.min(share, 1)) } });
  return tile(label, format(spent), h("small", t("of {}", format(cap))), h("div.meter", bar));
}

export function runFacts({ run, steps, loadingSteps }) {
  const tools = [...steps.values()].filter((step) => step.type === "tool");
  const failed = tools.filter((step) => step.is_error).length;
  return [
    capped(t("Cost"), run.usage.usd, run.budget?.usd, dollars),
    capped(t("Tokens"), tokensOf(run.usage), run.budget?.tokens, short),
    capped(t("Running time"), run.seconds, run.budget?.time, duration),
    tile(t("Cache hits"), percent(cacheHits(run.usage))),
    tile(
      t("Tool calls"),
      loadingSteps ? "…" : count(tools.length),
      failed > 0 && h("small.sum.bad", t("{} failed", count(failed))),
    ),
  ];
}

export function runTrouble({ run, phases }, choose) {
  if (run.status === "interrupted") {
    return h(
      "p.notice.held",
      t("The run's process ended before the run did. Resuming repeats no finished work."),
    );
  }
  if (!run.error || ["running", "waiting"].includes(run.status)) return null;
  const wanted = run.error.phase?.replaceAll("@", "");
  const path = [...phases.keys()].find((each) => each.replaceAll("@", "") === wanted);
  const link = path && h("button.link", { onclick: () => choose({ phase: path }) }, wanted);
  return h(`p.notice.${toneOf(run.status)}`, link, link && ": ", run.error.message);
}

export function runResult(run) {
  const named = (title, values) =>
    Object.entries(values ?? {}).map(([name, value]) =>
      textBlock(`${title}: ${name}`, value, { prose: typeof value === "string" }),
    );
  const notice = ({ path, level, message }) =>
    h(`p.notice.${level === "warning" ? "held" : "calm"}`, path && [h("code", path), " "], message);
  const blocks = [
    textBlock(t("Message"), run.message, { prose: true }),
    textBlock(t("Printed"), run.printed),
    ...named(t("Output"), run.outputs),
    ...named(t("Input"), run.inputs),
    run.notices.length > 0 && h("section.block", h("header", h("h3", t("Notices"))), run.notices.map(notice)),
  ].filter(Boolean);
  return blocks.length
    ? blocks
    : empty(t("No inputs or outputs"), t("Each phase's own result is in the graph."));
}
