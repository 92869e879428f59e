// The schedules, and the digest of what they did.

import { get } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill, h, redraw } from "./dom.js";
import { cost, dateTime, folderName, fromIso, joined } from "./format.js";
import {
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
  when,
} from "./parts.js";
import { place, setOptions } from "./place.js";
import { t } from "./words.js";

const REFRESH_MS = 15000;
const ITEMS_SHOWN = 10;
const ROUTINE = ["nothing to do", "skipped", "not due"];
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

function scheduleName({ name, workflow, project, paused, problem, isShared }) {
  const facts = joined(folderName(workflow), folderName(project), isShared && t("on the cluster"));
  return [
    h("strong", name),
    h("div.id", { title: `${workflow}\n${project}` }, facts),
    [paused, problem].map((reason) => typeof reason === "string" && h("div.sum.held", reason)),
  ];
}

const COLUMNS = [
  [t("Schedule"), "main", scheduleName],
  [t("When"), "wide tight", (each) => [h("code", each.cron), h("div.id", each.timezone)]],
  [
    t("Next"),
    "tight",
    (each) => (each.paused ? badge("paused") : each.next ? when(fromIso(each.next)) : "–"),
  ],
  [t("Latest slots"), "", (each) => h("div.slots", each.slots.length ? each.slots.map(slotMark) : "–")],
];

export function showSchedules(main, visit) {
  const body = h("div", loading());
  fill(main, h("div.heading", h("h1", t("Schedules"))), body);
  const draw = ({ schedules, served, cluster_schedules: shared }) => [
    schedules.length > 0 &&
      !served &&
      h(
        "div.notice.held",
        t("No scheduler is running, so nothing will start."),
        commandLine("mewcode schedule install"),
      ),
    h("div.card", table(COLUMNS, [...schedules, ...shared.map((each) => ({ ...each, isShared: true }))])),
  ];
  async function refresh() {
    const found = await get("/schedules");
    const minute = Math.floor(Date.now() / 60000);
    const hasAny = found.schedules.length + found.cluster_schedules.length > 0;
    redraw(body, [found, minute], () => (hasAny ? draw(found) : noSchedules()));
  }
  keepFresh(refresh, visit, REFRESH_MS);
}

// A link comes from a run's output, so only a web address may be followed.
function outsideLink(address) {
  const isWeb = /^https?:\/\//i.test(address);
  return h(
    "div",
    isWeb ? h("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, address) : address,
  );
}

function digestItem({ result, slot, detail, run_id: run, usage, links, next_command: next }) {
  const facts = joined(slot && dateTime(fromIso(slot)), cost(usage));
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

function digestJob({ name, project, items }) {
  const routineLast = items.toSorted((a, b) => ROUTINE.includes(a.result) - ROUTINE.includes(b.result));
  return h(
    "section.card.padded.job",
    h("header.chart-heading", h("h2", name), h("span.muted", project)),
    inBatches(routineLast, ITEMS_SHOWN, digestItem),
  );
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
    const { jobs } = await get("/digest", { since: since() });
    redraw(body, jobs, () => (jobs.length ? jobs.map(digestJob) : noSchedules()));
  }
  const soon = keepFresh(refresh, visit, REFRESH_MS);
}
