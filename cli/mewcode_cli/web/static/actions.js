// Pause, resume and cancel.

import { fill, h } from "./dom.js";
import { cost, joined, tokensOf } from "./format.js";
import { attempt, formDialog, problem } from "./parts.js";
import { t } from "./words.js";

const ROWS_SHOWN = 12;

function planView(plan) {
  const again = plan.phases.filter((phase) => phase.action === "rerun");
  const line = ({ path, usage, reason }) =>
    h(
      "li",
      h("code", path),
      " ",
      h("span.muted", joined(reason, cost(usage) && t("has cost {}", cost(usage)))),
    );
  return [
    h("p", t(again.length ? "These run again from their start:" : "Nothing runs again.")),
    again.length > 0 &&
      h("ul", again.slice(0, ROWS_SHOWN).map(line), again.length > ROWS_SHOWN && h("li", "…")),
    plan.rewinds_files && h("p", t("Their changes to files are undone first.")),
    cost(plan.saved) && h("p.muted", t("Work that cost {} is reused.", cost(plan.saved))),
  ];
}

// Asks first if that would pay for something twice, or if there is a choice to make.
async function resume(run, source, act) {
  const plan = await source.resumePlan(false);
  const repays = plan.phases.some((phase) => phase.action === "rerun" && tokensOf(phase.usage));
  const isSpent = run.status === "out_of_budget";
  const isAtLimit = ["max", "stall", "max_turns", "budget"].includes(run.error?.kind) && !isSpent;
  if (!(isSpent || isAtLimit || plan.is_outdated || (repays && run.status === "failed"))) return act("resume");
  const shown = h("div", planView(plan));
  const onchange = () =>
    source.resumePlan(edited.checked).then(
      (other) => fill(shown, planView(other)),
      (error) => fill(shown, problem(error.message)),
    );
  const edited = h("input", { type: "checkbox", onchange });
  const budget = h("input", {
    required: true,
    placeholder: "usd=5,tokens=2M,time=1h",
    "aria-label": t("Budget"),
  });
  return formDialog({
    title: t(isSpent ? "Resume with a larger budget" : "Resume this run?"),
    body: [
      isSpent && [h("p", t("The new caps count what the run has already spent.")), budget],
      shown,
      isAtLimit &&
        h("p", t("To go on from where it stopped, raise its {} in {}.", run.error.kind, plan.file)),
      (plan.is_outdated || isAtLimit) && h("label.inline", edited, t("Use the workflow file as it is now")),
    ],
    yes: h("button.primary", t("Resume")),
    no: t("Not now"),
    request: () =>
      act("resume", { budget: isSpent ? budget.value.trim() : undefined, edited: edited.checked }),
  });
}

export function actionButtons(run, source, act, outcome) {
  const cancel = () =>
    formDialog({
      title: t("Cancel this run?"),
      body: h("p", t("A cancelled run cannot be resumed. To continue it later, pause it instead.")),
      yes: h("button.danger", t("Cancel the run")),
      no: t("Keep it"),
      request: () => act("cancel"),
    });
  const goOn = ({ target }) => attempt(target, outcome, () => resume(run, source, act));
  const pause = ({ target }) => attempt(target, outcome, () => act("pause"));
  const isPausing = run.status === "running" && !run.actions.includes("pause");
  return [
    isPausing && h("span.muted", { role: "status" }, t("Pausing after the current steps…")),
    run.actions.includes("pause") && h("button", { onclick: pause }, t("Pause")),
    run.actions.includes("resume") &&
      h(run.questions.length ? "button" : "button.primary", { onclick: goOn }, t("Resume")),
    run.actions.includes("cancel") && h("button", { onclick: cancel }, t("Cancel")),
  ];
}
