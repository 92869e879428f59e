// Spend and cache hits, by day, workflow and model.

import { get } from "./api.js";
import { barCell, columnChart } from "./charts.js";
import { keepFresh } from "./connection.js";
import { fill, h, redraw } from "./dom.js";
import { cacheHits, count, dollars, percent, projectName, short, spent, tokensOf } from "./format.js";
import { empty, loading, menu, table, tile } from "./parts.js";
import { place, setOptions } from "./place.js";
import { language, t } from "./words.js";

const REFRESH_MS = 30000;
const DAY_MS = 86400000;
const PERIODS = [7, 30, 90];
const MEASURES = {
  usd: { name: t("Cost"), of: (usage) => usage.usd ?? usage.known_usd, format: dollars, words: spent },
  tokens: { name: t("Tokens"), of: tokensOf, format: short, words: (usage) => short(tokensOf(usage)) },
};
const dayName = new Intl.DateTimeFormat(language, { month: "short", day: "numeric", timeZone: "UTC" });

// Today is one of the period's days.
function firstDay(period) {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() - period + 1).toISOString();
}

// Every day of the period, also those without a call.
function everyDay(rows, period) {
  const byTime = new Map(rows.map((row) => [Date.parse(row.name), row]));
  const now = new Date();
  const last = Math.max(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate()), ...byTime.keys());
  const days = [];
  for (let time = Math.min(last - (period - 1) * DAY_MS, ...byTime.keys()); time <= last; time += DAY_MS) {
    days.push({ label: dayName.format(time), usage: byTime.get(time)?.usage });
  }
  return days;
}

function breakdown(title, rows, measure) {
  const value = (row) => measure.of(row.usage) ?? 0;
  const most = Math.max(...rows.map(value)) || 1;
  const columns = [
    [title, "main", (row) => row.name],
    [t("Calls"), "wide number", (row) => count(row.calls)],
    [measure.name, "bars", (row) => barCell(value(row) / most, measure.words(row.usage), "accent")],
    [t("Cache hits"), "bars", (row) => barCell(cacheHits(row.usage), percent(cacheHits(row.usage)), "good")],
  ];
  return h(
    "section.card",
    table(
      columns,
      rows.filter((row) => row.calls).sort((a, b) => value(b) - value(a)),
    ),
  );
}

function draw({ total, days, workflows, models }, period, measure) {
  if (!total.calls)
    return h(
      "div.card",
      empty(t("No model calls in this period"), t("Spend appears once a run calls a model.")),
    );
  const points = (of, words) =>
    everyDay(days, period).map(({ label, usage }) => ({
      label,
      value: usage && of(usage),
      words: usage ? words(usage) : t("no calls"),
    }));
  const chart = (title, { of, format, words = (usage) => format(of(usage)) }, tone, most) =>
    columnChart({ title, points: points(of, words), format, tone, most });
  const unpriced = total.usage.usd == null;
  return [
    unpriced && h("p.notice.held", t("Some models have no known price, so their calls are not in the cost.")),
    h(
      "dl.tiles",
      tile(t("Cost"), spent(total.usage)),
      tile(t("Tokens"), short(tokensOf(total.usage))),
      tile(t("Model calls"), count(total.calls)),
      tile(t("Cache hits"), percent(cacheHits(total.usage))),
    ),
    h(
      "div.charts",
      chart(t("{} by day", measure.name), measure, "accent"),
      chart(t("{} by day", t("Cache hits")), { of: cacheHits, format: percent }, "good", 1),
      breakdown(t("Workflow"), workflows, measure),
      breakdown(t("Model"), models, measure),
    ),
  ];
}

export function showSpend(main, visit) {
  const [filters, body] = [h("div.inline"), h("div", loading())];
  fill(main, h("div.heading", h("h1", t("Spend")), filters), body);
  const set = (option) => (value) => {
    setOptions({ [option]: value });
    soon();
  };

  async function refresh() {
    const { options } = place();
    const period = PERIODS.includes(+options.days) ? +options.days : 30;
    const [stats, { projects }] = await Promise.all([
      get("/stats", { since: firstDay(period), project: options.project }),
      get("/runs", { limit: 1 }),
    ]);
    const usual = stats.total.calls && !stats.total.known_usd ? "tokens" : "usd";
    const measure = Object.hasOwn(MEASURES, options.by) ? options.by : usual;
    redraw(filters, [period, measure, projects], () => [
      (projects.length > 1 || options.project) &&
        menu(
          t("Project"),
          [["", t("Any project")], ...projects.map((each) => [each, projectName(each)])],
          options.project ?? "",
          set("project"),
        ),
      menu(
        t("Measure"),
        Object.entries(MEASURES).map(([key, { name }]) => [key, name]),
        measure,
        set("by"),
      ),
      menu(
        t("Period"),
        PERIODS.map((days) => [days, t("Last {} days", days)]),
        period,
        set("days"),
      ),
    ]);
    redraw(body, [stats, period, measure], () => draw(stats, period, MEASURES[measure]));
  }

  const soon = keepFresh(refresh, visit, REFRESH_MS);
}
