// The list of runs.

import { get } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill, h, redraw } from "./dom.js";
import { cost, duration, folderName, projectName, short, tokensOf } from "./format.js";
import { attempt, badge, empty, loading, menu, runLink, statusWords, table, when } from "./parts.js";
import { place, setOptions } from "./place.js";
import { thisTab } from "./preferences.js";
import { startDialog } from "./start.js";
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
  [t("Trigger"), "wide", (run) => t(run.trigger)],
  [t("Started"), "wide tight", (run) => when(run.started)],
  [t("Duration"), "wide number", (run) => duration(run.seconds)],
  [t("Tokens"), "wide number", (run) => (tokensOf(run.usage) ? short(tokensOf(run.usage)) : "–")],
  [t("Cost"), "number", (run) => cost(run.usage) || "–"],
];

export function showRuns(main, visit) {
  const [filters, list, outcome] = [h("div.inline"), h("div.card", loading()), h("div")];
  const narrow = (option, value) => {
    setOptions({ [option]: value, pages: "" });
    soon();
  };
  const search = h("input", {
    type: "search",
    value: place().options.search,
    placeholder: t("Search"),
    "aria-label": t("Search"),
    "aria-keyshortcuts": "/",
    oninput: () => narrow("search", search.value),
  });
  const onclick = ({ target }) => attempt(target, outcome, startDialog);
  const start = h("button.primary", { onclick }, t("Start a workflow"));
  fill(main, h("div.heading", h("h1", t("Runs")), h("div.inline", search, filters, start)), outcome, list);
  // The browser's own Back comes before the rows do, when there is nothing to scroll to.
  list.addEventListener("click", () => thisTab.set(`scrolled ${location.hash}`, scrollY));
  let scrolled = +thisTab.get(`scrolled ${location.hash}`);
  thisTab.set(`scrolled ${location.hash}`, 0);
  const pages = () => +place().options.pages || 1;

  const filter = (option, label, values, words) => {
    const chosen = place().options[option] ?? "";
    const all = [...new Set([...values, chosen])].filter(Boolean);
    return menu(label, [["", label], ...all.map((each) => [each, words(each)])], chosen, (value) =>
      narrow(option, value),
    );
  };

  function showOlder() {
    setOptions({ pages: pages() + 1 });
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
    const { status, workflow, project, search } = place().options;
    const runs = [];
    let [cursor, found] = ["", null];
    for (let page = 0; page < pages() && cursor !== null; page++) {
      found = await get("/runs", { status, workflow, project, search, cursor });
      runs.push(...found.runs);
      cursor = found.next;
    }
    const { workflows, projects } = found;
    redraw(filters, [workflows, projects], () => [
      filter("status", t("Any status"), STATUSES, statusWords),
      filter("workflow", t("Any workflow"), workflows, String),
      (projects.length > 1 || project) && filter("project", t("Any project"), projects, projectName),
    ]);
    const [filtered, minute] = [
      Boolean(status || workflow || project || search),
      Math.floor(Date.now() / 60000),
    ];
    redraw(list, [runs, cursor, filtered, minute], () => draw(runs, cursor !== null, filtered));
    if (scrolled) scrollTo(0, scrolled);
    scrolled = 0;
  }

  const soon = keepFresh(refresh, visit);
}
