// Small pieces that several views share.

import { fill, h } from "./dom.js";
import { ago, asText, count, dateTime } from "./format.js";
import { t } from "./words.js";

const TEXT_SHOWN = 20000;
const TONES = {
  good: ["succeeded", "changed", "reported", "active"],
  bad: ["failed", "out of budget", "did not run", "abandoned"],
  busy: ["running"],
  held: ["waiting", "paused", "interrupted", "blocked", "missed", "queued", "rolled back"],
  none: ["pending", "not due"],
};
const MARKS = { good: "✓", bad: "×", busy: "", held: "!", none: "", calm: "–" };

const plain = (status) => status.replaceAll("_", " ");
export const statusWords = (status) => t(plain(status));
export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(plain(status))) ?? "calm";

// A sign as well as a colour.
export function mark(status) {
  const tone = toneOf(status);
  // In step with the clock, so that a spinner does not jump when it is drawn again.
  const style = { animationDelay: `-${Math.round(performance.now() % 1000)}ms` };
  return h(`span.mark.${tone}`, { style, role: "img", "aria-label": statusWords(status) }, MARKS[tone]);
}

export function badge(status) {
  const sign = mark(status);
  sign.ariaHidden = true;
  return h(`span.badge.${toneOf(status)}`, sign, statusWords(status));
}

export const when = (seconds) => h("time", { title: dateTime(seconds) }, ago(seconds));
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
export const loading = () => h("p.loading", { role: "status" }, t("Loading…"));
export const problem = (message) => h("p.notice.bad", { role: "alert" }, message);

// For the page's own sentences, which put commands between backticks.
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export function empty(title, hint, command) {
  return h("div.empty", h("h2", title), hint && h("p", hint), command && commandLine(command));
}

export function copyButton(text) {
  const copy = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      fill(target, t("Copied"));
    } catch {
      fill(target, t("Could not copy"));
    }
    setTimeout(() => fill(target, t("Copy")), 1500);
  };
  return h("button.quiet", { type: "button", onclick: copy }, t("Copy"));
}

export const commandLine = (command) => h("div.command", h("code", command), copyButton(command));

// Long text is laid out only on request.
export function textBlock(title, value, { prose = false, tone = "plain" } = {}) {
  const text = value == null ? "" : asText(value);
  if (["", "[]", "{}"].includes(text)) return null;
  const body = h(`pre.${prose ? "prose" : "code"}.${tone}`, text.slice(0, TEXT_SHOWN));
  const showAll = ({ target }) => {
    fill(body, text);
    target.remove();
  };
  return h(
    "section.block",
    h("header", h("h3", title), copyButton(text)),
    body,
    text.length > TEXT_SHOWN &&
      h("button", { onclick: showAll }, t("Show all {} characters", count(text.length))),
  );
}

// A <details> that builds its content when it is first opened.
export function folded(summary, draw, open = false) {
  const body = h("div", open && draw());
  const ontoggle = ({ target }) => target.open && !body.hasChildNodes() && fill(body, draw());
  return h("details", { open, ontoggle }, h("summary", summary), body);
}

// A placeholder until `load` has answered.
export function later(load, draw) {
  const place = h("div", loading());
  const ask = () =>
    load().then(
      (value) => fill(place, draw(value)),
      (error) => fill(place, problem(error.message), h("button", { onclick: ask }, t("Try again"))),
    );
  ask();
  return place;
}

// Draws `size` items, and more on request.
export function inBatches(items, size, draw) {
  const place = h("div");
  const add = (start) => {
    place.append(...items.slice(start, start + size).map(draw));
    const left = items.length - start - size;
    const onclick = ({ target }) => {
      target.remove();
      add(start + size);
    };
    if (left > 0) place.append(h("button.more", { onclick }, t("Show more ({} left)", count(left))));
  };
  add(0);
  return place;
}

export const tile = (label, value, ...more) =>
  h("div.tile", h("dt", label), h("dd", h("strong", value), more));

export function menu(label, options, chosen, choose) {
  return h(
    "select",
    { "aria-label": label, "data-key": label, onchange: ({ target }) => choose(target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

// A column is [heading, class, cell]. Narrow windows drop those of the class `wide`.
export function table(columns, rows) {
  const head = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  const line = (row) =>
    h(
      "tr",
      columns.map(([, kind, cell]) => h("td", { class: kind }, cell(row))),
    );
  return h("table", h("thead", h("tr", head)), h("tbody", rows.map(line)));
}

// Keeps `controls` disabled while the request is under way. Returns whether it succeeded.
export async function attempt(controls, outcome, request) {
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

// A form in a modal window, which closes once `request` has succeeded.
export function formDialog({ title, body, yes, no, request }) {
  const outcome = h("div");
  const buttons = h(
    "div.inline.end",
    h("button", { type: "button", onclick: () => dialog.close() }, no),
    yes,
  );
  const controls = h("fieldset", h("h2", title), body, outcome, buttons);
  const onsubmit = async (event) => {
    event.preventDefault();
    const focused = document.activeElement;
    if (await attempt(controls, outcome, request)) dialog.close();
    else focused.focus();
  };
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, controls),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
}
