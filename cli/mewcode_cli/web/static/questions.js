// The questions and approvals that a run waits on.

import { diffView } from "./diff.js";
import { fill, h } from "./dom.js";
import { dateTime, joined } from "./format.js";
import { attempt, commandLine } from "./parts.js";
import { thisTab } from "./preferences.js";
import { t } from "./words.js";

const FIELD_LIMIT = 200000;
// Longer than a double click, whose second half must not answer a card that has only just moved there.
const SETTLING_MS = 1000;

// `outcome` is the page's: a card goes once its answer is taken, even if the run cannot go on.
function answerForm(run, question, act, outcome) {
  const [draft, choices] = [`draft ${run.run_id} ${question.id}`, question.choices ?? []];
  const label = t(choices.length ? "Note (optional)" : "Your answer");
  const field = h("textarea", { rows: 1, placeholder: label, "aria-label": label, maxlength: FIELD_LIMIT });
  field.value = thisTab.get(draft) ?? "";
  field.addEventListener("input", () => thisTab.set(draft, field.value));
  async function send(text, note) {
    if (!(await attempt(controls, outcome, () => act("answer", { question: question.id, text, note })))) {
      return outcome.scrollIntoView({ block: "nearest" });
    }
    controls.disabled = true;
    thisTab.set(draft, "");
    // With its question, since the next one may come to stand right above it.
    const asked = h("span.muted", `${question.text.split("\n")[0].slice(0, 200)} · `);
    const taken = t("The answer is taken: {}", text.slice(0, 200));
    fill(outcome, h("p.notice.good", { role: "status" }, asked, taken));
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
  return controls;
}

// A command is shown as it is, whatever its lines look like.
function approvalView(text) {
  const parts =
    /^(Allow (?:Write|Edit)File\((.*)\)\?)\n--- .*\n\+\+\+ .*\n((?:[-+ @\\][^\n]*\n)+)([^]*)/.exec(text);
  if (!parts) return h("pre.code", text);
  const [, asked, name, hunks, why] = parts;
  return [
    h("p", asked),
    diffView({ patch: `diff --git a/${name} b/${name}\n${hunks}` }),
    h("pre.prose.muted", why),
  ];
}

const isOverdue = (question) => Boolean(question.due) && question.due < Date.now() / 1000;
const cardKey = (question) => `${question.id} ${isOverdue(question)}`;

function questionCard(run, question, act, outcome) {
  const title = t(question.approval ? "Approval needed" : "Question");
  const due = question.due && t("due {}", dateTime(question.due));
  const answering = () =>
    act ? answerForm(run, question, act, outcome) : commandLine(`mewcode flow answer ${run.run_id} TEXT`);
  return h(
    "section.question",
    { "data-id": cardKey(question), "aria-label": title },
    h("header", h("h2", title), h("span.muted", joined(question.phase, due))),
    question.approval ? approvalView(question.text) : h("pre.prose", question.text),
    isOverdue(question)
      ? h(
          "p.muted",
          t("The time to answer has passed. Resuming takes the default, or fails if there is none."),
        )
      : answering(),
  );
}

// An open question's card is never rebuilt, so that the focus and the caret survive a refresh.
export function createQuestions(act, outcome) {
  const element = h("fieldset");
  let [timer, isFirst] = [null, true];
  const settle = () => {
    element.classList.add("settling");
    clearTimeout(timer);
    timer = setTimeout(() => element.classList.remove("settling"), SETTLING_MS);
  };
  function draw(run) {
    const open = new Map(run.questions.map((question) => [cardKey(question), question]));
    const gone = [...element.children].filter((card) => !open.delete(card.dataset.id));
    if (!isFirst && (gone.length || open.size)) settle();
    isFirst = false;
    for (const card of gone) card.remove();
    element.append(...[...open.values()].map((question) => questionCard(run, question, act, outcome)));
  }
  // On the way down, so that the button still gets this click and only later ones are lost.
  element.addEventListener("click", ({ target }) => target.matches(".choice") && settle(), true);
  return { element, draw };
}
