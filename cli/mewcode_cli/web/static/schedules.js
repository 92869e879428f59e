// The schedules, and the digest of what they did.

import { get, post } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill, h, redraw } from "./dom.js";
import { cost, dateTime, folderName, fromIso, joined, short, spent, tokensOf } from "./format.js";
import {
  attempt,
  badge,
  commandLine,
  empty,
  inBatches,
  loading,
  mark,
  menu,
  runLink,
  statusWords,
  table,
  tile,
} from "./parts.js";
import { place, setOptions } from "./place.js";
import { t } from "./words.js";

const REFRESH_MS = 15000;
const ITEMS_SHOWN = 10;
const PERIODS = [
  ["24h", t("Last 24 hours")],
  ["7d", t("Last {} days", 7)],
  ["30d", t("Last {} days", 30)],
];

const noSchedules = () =>
  h(
    "div.card",
    empty(
      t("No schedules yet"),
      t("A schedule runs a workflow while you are away."),
      "mewcode schedule add FILE",
    ),
  );

function slotMark({ slot, status, reason, run_id: run }) {
  const title = joined(dateTime(fromIso(slot)), statusWords(status), reason);
  return run
    ? h("a", { href: runLink(run), title, "data-key": run }, mark(status))
    : h("span", { title }, mark(status));
}

function scheduleName({ name, workflow, project, paused, problem, words, isShared }) {
  const facts = joined(folderName(workflow), folderName(project), isShared && t("on the cluster"));
  return [
    h("strong", name),
    h("div.id", { title: `${workflow}\n${project}` }, facts),
    words.terms && h("div.id", words.terms.slice(0, 300)),
    [paused, problem].map((reason) => typeof reason === "string" && h("div.sum.held", reason)),
  ];
}

const COLUMNS = [
  [t("Schedule"), "main", scheduleName],
  [t("When"), "wide tight", (each) => [h("code", each.cron), h("div.id", each.timezone)]],
  [t("Next"), "", (each) => (each.paused ? badge("paused") : (each.words.next ?? "–"))],
  [t("Latest slots"), "", (each) => h("div.slots", each.slots.length ? each.slots.map(slotMark) : "–")],
];

export function showSchedules(main, visit) {
  const [body, outcome] = [h("div", loading()), h("div")];
  fill(main, h("div.heading", h("h1", t("Schedules"))), outcome, body);
  function buttons({ name, paused, isShared }) {
    const button = (action, label) => {
      async function request() {
        const { run_id: run } = await post(`/schedules/${encodeURIComponent(name)}/${action}`, {});
        if (run) location.hash = runLink(run);
        else soon();
      }
      return h(
        "button",
        { "data-key": `${name} ${label}`, onclick: ({ target }) => attempt(target, outcome, request) },
        label,
      );
    };
    const toggle = paused ? button("resume", t("Resume")) : button("pause", t("Pause"));
    return !isShared && h("div.inline.end", button("run", t("Run now")), toggle);
  }
  const columns = [...COLUMNS, ["", "tight", buttons]];
  const draw = ({ schedules, served, cluster_schedules: shared }) => [
    schedules.length > 0 &&
      !served &&
      h(
        "div.notice.held",
        t("No scheduler is running, so nothing will start."),
        commandLine("mewcode schedule install"),
      ),
    h(
      "div.card.schedules",
      table(columns, [...schedules, ...shared.map((each) => ({ ...each, isShared: true }))]),
    ),
  ];
  async function refresh() {
    const found = await get("/schedules");
    const hasAny = found.schedules.length + found.cluster_schedules.length > 0;
    redraw(body, found, () => (hasAny ? draw(found) : noSchedules()));
  }
  const soon = keepFresh(refresh, visit);
}

// A link comes from a run's output, so only a web address may be followed.
function outsideLink(address) {
  const isWeb = /^https?:\/\//i.test(address);
  return h(
    "div",
    isWeb ? h("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, address) : address,
  );
}

function digestItem({ result, slot, detail, run_id: run, usage, links, next_command: next, times }) {
  const facts = joined(times > 1 && t("{} times", times), slot && dateTime(fromIso(slot)), cost(usage));
  return h(
    "div.digest-item",
    h(
      "div.inline",
      badge(result),
      h("span.muted", facts),
      run && h("a", { href: runLink(run), "data-key": run }, run),
    ),
    detail && h("p", detail),
    links.map(outsideLink),
    next && commandLine(next),
  );
}

function digestJob({ name, project, ranked }) {
  return h(
    "section.card.padded.job",
    h("header.chart-heading", h("h2", name), h("span.muted", project)),
    inBatches(ranked, ITEMS_SHOWN, digestItem),
  );
}

function digestView({ jobs, usage }) {
  return [
    h(
      "dl.tiles",
      tile(
        t("Need attention"),
        jobs.filter((job) => job.needs_attention).length,
        h("small", t("of {}", jobs.length)),
      ),
      tile(t("Cost"), spent(usage)),
      tile(t("Tokens"), short(tokensOf(usage))),
    ),
    jobs.toSorted((a, b) => b.needs_attention - a.needs_attention).map(digestJob),
  ];
}

export function showDigest(main, visit) {
  const since = () => place().options.since ?? "24h";
  const period = menu(t("Period"), PERIODS, since(), (value) => {
    setOptions({ since: value });
    soon();
  });
  const body = h("div", loading());
  fill(main, h("div.heading", h("h1", t("Digest")), period), body);
  async function refresh() {
    const digest = await get("/digest", { since: since() });
    redraw(body, digest, () => (digest.jobs.length ? digestView(digest) : noSchedules()));
  }
  const soon = keepFresh(refresh, visit, REFRESH_MS);
}
