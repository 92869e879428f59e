// The page that `flow show --html` writes: the view of a run, read from the page itself.

import { h } from "./dom.js";
import { dateTime } from "./format.js";
import { showRun } from "./run.js";
import { openShell } from "./shell.js";
import { t } from "./words.js";

const data = JSON.parse(document.getElementById("run").textContent);
const [results, details, diffs] = [data.results, data.details, data.diffs].map((each) => new Map(each));

const source = {
  run: async () => data.run,
  steps: async () => ({ steps: data.steps, next: null, epoch: data.run.epoch }),
  phase: async (path) => results.get(path) ?? { path, result: null, findings: [] },
  async step(key) {
    const step = { ...data.steps.find((each) => each.key === key), ...details.get(key) };
    return { ...step, system: data.systems[step.system] };
  },
  async diff(path) {
    const diff = diffs.get(path) ?? {
      problem: t("This diff was not saved. The run's whole diff is under Changes."),
    };
    if (diff.problem) throw new Error(diff.problem);
    return diff;
  },
};

const main = openShell({ status: h("span.light", t("Saved {}", dateTime(data.saved))) });
showRun(main, source, new AbortController().signal)();
