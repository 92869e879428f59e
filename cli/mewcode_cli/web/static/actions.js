// Pause, resume and cancel, and the questions that a run waits on.

import { fill, h } from "./dom.js";
import { dateTime, joined } from "./format.js";
import { commandLine, problem } from "./parts.js";
import { t } from "./words.js";

const FIELD_LIMIT = 200000;

// Keeps `controls` disabled while the request is under way. Returns whether it succeeded.
async function attempt(controls, outcome, request) {
  controls.disabled = true;
  fill(outcome);
  try {
    await request();
    return true;
  } catch (error) {
    fill(outcome, problem(error.message));
    return false;
  } finally {
    controls.disabled = false;
  }
}

function confirmation({ title, text, field, yes, no, request }) {
  const outcome = h("div");
  const buttons = h(
    "div.inline.end",
    h("button", { type: "button", onclick: () => dialog.close() }, no),
    yes,
  );
  const controls = h("fieldset", h("h2", title), h("p", text), field, outcome, buttons);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (await attempt(controls, outcome, request)) dialog.close();
    else field?.focus();
  };
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, controls),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
}

export function actionButtons(run, act, outcome) {
  const cancel = () =>
    confirmation({
      title: t("Cancel this run?"),
      text: t("A cancelled run cannot be resumed. To continue it later, pause it instead."),
      yes: h("button.danger", t("Cancel the run")),
      no: t("Keep it"),
      request: () => act("cancel"),
    });

  function resume({ target }) {
    if (run.status !== "out_of_budget") return attempt(target, outcome, () => act("resume"));
    const field = h("input", {
      required: true,
      placeholder: "usd=5,tokens=2M,time=1h",
      "aria-label": t("Budget"),
    });
    return confirmation({
      title: t("Resume with a larger budget"),
      text: t("The new caps count what the run has already spent."),
      field,
      yes: h("button.primary", t("Resume")),
      no: t("Not now"),
      request: () => act("resume", { budget: field.value.trim() }),
    });
  }

  const pause = ({ target }) => attempt(target, outcome, () => act("pause"));
  const isPausing = run.status === "running" && !run.actions.includes("pause");
  return [
    isPausing && h("span.muted", { role: "status" }, t("Pausing after the current steps…")),
    run.actions.includes("pause") && h("button", { onclick: pause }, t("Pause")),
    run.actions.includes("resume") &&
      h(run.questions.length ? "button" : "button.primary", { onclick: resume }, t("Resume")),
    run.actions.includes("cancel") && h("button", { onclick: cancel }, t("Cancel")),
  ];
}

function answerForm(question, act) {
  const [outcome, choices] = [h("div"), question.choices ?? []];
  const label = t(choices.length ? "Note (optional)" : "Your answer");
  const field = h("textarea", { rows: 1, placeholder: label, "aria-label": label, maxlength: FIELD_LIMIT });
  async function send(text, note) {
    if (!(await attempt(controls, outcome, () => act("answer", { question: question.id, text, note }))))
      return;
    controls.disabled = true;
    fill(outcome, h("p.muted", { role: "status" }, t("Answered. The run continues.")));
  }
  const sendText = () => (field.value.trim() ? send(field.value) : field.focus());
  const choice = (text) => h("button.choice", { onclick: () => send(text, field.value || undefined) }, text);
  const buttons = choices.length
    ? choices.map(choice)
    : h("button.primary", { onclick: sendText }, t("Send"));
  const controls = h("fieldset.inline", field, buttons);
  field.addEventListener("keydown", (event) => {
    // An input method uses Enter to pick a word.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    if (choices.length) return;
    event.preventDefault();
    sendText();
  });
  return [controls, outcome];
}

function questionCard(run, question, act) {
  const title = t(question.approval ? "Approval needed" : "Question");
  const due = question.due && t("due {}", dateTime(question.due));
  return h(
    "section.question",
    { "data-id": question.id, "aria-label": title },
    h("header", h("h2", title), h("span.muted", joined(question.phase, due))),
    h(question.approval ? "pre.code" : "pre.prose", question.text),
    act ? answerForm(question, act) : commandLine(`mewcode flow answer ${run.run_id} TEXT`),
  );
}

// An open question's card is never rebuilt, so that what is being typed in it survives a refresh.
export function questionList(element, run, act) {
  const open = new Map(run.questions.map((question) => [String(question.id), question]));
  for (const card of [...element.children]) if (!open.delete(card.dataset.id)) card.remove();
  element.append(...[...open.values()].map((question) => questionCard(run, question, act)));
}
