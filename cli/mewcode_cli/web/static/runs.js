// The list of runs.

import { get } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill, h, redraw } from "./dom.js";
import { cost, folderName, short, tokensOf } from "./format.js";
import { badge, empty, loading, menu, runLink, statusWords, table, when } from "./parts.js";
import { place, setOptions } from "./place.js";
import { t } from "./words.js";

const STATUSES = [
  "running",
  "waiting",
  "paused",
  "interrupted",
  "failed",
  "out_of_budget",
  "cancelled",
  "succeeded",
];

const name = (run) => [
  h("a.cover", { href: runLink(run.run_id), "data-key": run.run_id }, run.workflow),
  h("div.id", run.run_id),
];
const COLUMNS = [
  [t("Run"), "main", name],
  [t("Status"), "", (run) => badge(run.status)],
  [t("Project"), "wide", (run) => h("span", { title: run.project }, folderName(run.project))],
  [t("Started"), "wide tight", (run) => when(run.started)],
  [t("Tokens"), "wide number", (run) => (tokensOf(run.usage) ? short(tokensOf(run.usage)) : "–")],
  [t("Cost"), "number", (run) => cost(run.usage) || "–"],
];

export function showRuns(main, visit) {
  const [filters, list] = [h("div.inline"), h("div.card", loading())];
  const known = { workflow: new Set(), project: new Set() };
  let pages = 1;
  fill(main, h("div.heading", h("h1", t("Runs")), filters), list);

  const filter = (option, label, values, words) => {
    const chosen = place().options[option] ?? "";
    const all = [...new Set([...values, chosen])].filter(Boolean);
    return menu(label, [["", label], ...all.map((each) => [each, words(each)])], chosen, (value) => {
      setOptions({ [option]: value });
      pages = 1;
      soon();
    });
  };

  function showOlder() {
    pages += 1;
    soon();
  }

  function draw(runs, more, filtered) {
    if (runs.length) {
      return [
        table(COLUMNS, runs),
        more && h("button.more", { onclick: showOlder, "data-key": "older" }, t("Show older runs")),
      ];
    }
    if (filtered) return empty(t("No run matches"), t("Choose other filters above."));
    return empty(
      t("No runs yet"),
      t("Start one in a terminal, and it appears here."),
      "mewcode flow run review",
    );
  }

  async function refresh() {
    const { status, workflow, project } = place().options;
    const runs = [];
    let cursor = "";
    for (let page = 0; page < pages && cursor !== null; page++) {
      const found = await get("/runs", { status, workflow, project, cursor });
      runs.push(...found.runs);
      cursor = found.next;
    }
    for (const run of runs) for (const option in known) known[option].add(run[option]);
    const [workflows, projects] = [[...known.workflow].sort(), [...known.project].sort()];
    redraw(filters, [workflows, projects], () => [
      filter("status", t("Any status"), STATUSES, statusWords),
      filter("workflow", t("Any workflow"), workflows, String),
      (projects.length > 1 || project) && filter("project", t("Any project"), projects, String),
    ]);
    const [filtered, minute] = [Boolean(status || workflow || project), Math.floor(Date.now() / 60000)];
    redraw(list, [runs, cursor, filtered, minute], () => draw(runs, cursor !== null, filtered));
  }

  const soon = keepFresh(refresh, visit);
}
