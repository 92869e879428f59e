// What is said about a run as a whole.

import { h } from "./dom.js";
import { cacheHits, count, dateTime, dollars, duration, percent, short, spent, tokensOf } from "./format.js";
import { empty, runLink, statusWords, textBlock, tile, toneOf } from "./parts.js";
import { t } from "./words.js";

export const runAbout = (run) => [
  h("code", run.run_id),
  h("span", dateTime(run.started)),
  h("span", run.project),
];

export function runAttempts(run, shown) {
  const link = runLink(run.run_id);
  if (shown) {
    return h(
      "p.notice.calm",
      t("This is an earlier attempt."),
      " ",
      h("a", { href: link }, t("Show the latest")),
    );
  }
  const earlier = ({ seq, at, status }) =>
    h("a", { href: `${link}?attempt=${seq}` }, `${statusWords(status)}, ${dateTime(at)}`);
  return (
    run.attempts.length > 0 &&
    h("p.notice.calm.inline", t("Earlier attempts:"), run.attempts.slice(-10).map(earlier))
  );
}

function capped(label, used, cap, format, words = format(used)) {
  if (!cap) return tile(label, words);
  const share = (used ?? 0) / cap;
  const bar = h(`span.${share > 0.9 ? "held" : "accent"}`, { style: { width: percent(Math.min(share, 1)) } });
  return tile(label, words, h("small", t("of {}", format(cap))), h("div.meter", bar));
}

export function runFacts({ run, steps, loadingSteps }) {
  const tools = [...steps.values()].filter((step) => step.type === "tool");
  const failed = tools.filter((step) => step.is_error).length;
  return [
    capped(t("Cost"), run.usage.usd ?? run.usage.known_usd, run.budget?.usd, dollars, spent(run.usage)),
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
  if (run.standing.length) return run.standing.map((words) => h("p.notice.held", words));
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
