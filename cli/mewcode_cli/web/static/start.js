// The form that starts a workflow from its inputs.

import { get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { formDialog, menu, problem, runLink } from "./parts.js";
import { t } from "./words.js";

const labelled = (name, control, about) =>
  h("label.field", h("strong", name), control, about && h("small.muted", about));

// An input that is left empty is not sent, and so keeps its default.
function control({ name, type, required, default: usual, choices }) {
  const hint = usual == null ? "" : typeof usual === "string" ? usual : JSON.stringify(usual);
  const options = choices ?? (type === "boolean" ? [true, false] : null);
  if (options) {
    const each = (value) => h("option", { value: String(value) }, String(value));
    return h(
      "select",
      { name, required },
      h("option", { value: "" }, hint && t("Default: {}", hint)),
      options.map(each),
    );
  }
  if (["integer", "number"].includes(type)) {
    return h("input", { name, required, type: "number", step: "any", placeholder: hint });
  }
  return h("textarea", { name, required, rows: 1, placeholder: hint });
}

export async function startDialog() {
  const [{ workflows }, { project }] = await Promise.all([get("/workflows"), get("/server")]);
  const usable = workflows.filter((each) => each.name !== "chat");
  const [fields, budget] = [h("div.fields"), h("input", { placeholder: "usd=5,tokens=2M,time=1h" })];
  const model = h("input");
  let chosen, key;
  function choose(name) {
    chosen = usable.find((each) => each.name === name);
    fill(
      fields,
      chosen.problem ? problem(chosen.problem) : h("p.muted", chosen.description),
      chosen.inputs.map((input) => labelled(input.name, control(input), input.description)),
    );
  }
  async function request() {
    const filled = [...fields.querySelectorAll("[name]")].filter((each) => each.value.trim());
    const body = {
      workflow: chosen.name,
      inputs: Object.fromEntries(filled.map((each) => [each.name, each.value])),
      budget: budget.value.trim() || undefined,
      model: model.value.trim() || undefined,
    };
    // So that asking again after a lost reply starts no second run.
    key ??= crypto.randomUUID();
    location.hash = runLink((await post("/runs", body, { "Idempotency-Key": key })).run_id);
  }
  choose((usable.find((each) => each.name === "review") ?? usable[0]).name);
  formDialog({
    title: t("Start a workflow"),
    body: [
      h("p.muted", project),
      menu(
        t("Workflow"),
        usable.map(({ name }) => [name, name]),
        chosen.name,
        choose,
      ),
      fields,
      labelled(t("Budget"), budget, t("Leave it empty for the workflow's own.")),
      labelled(t("Model"), model, t("Leave it empty for the workflow's own.")),
    ],
    yes: h("button.primary", t("Start")),
    no: t("Not now"),
    request,
  });
}
