// The bar at the top, and the keys that work everywhere.

import { h, svg } from "./dom.js";
import { preferences } from "./preferences.js";
import { language, t } from "./words.js";

const CAT =
  "M3 3l6 4h6l6-4v11c0 4-4 7-9 7s-9-3-9-7zM7 13a1.5 1.5 0 103 0 1.5 1.5 0 10-3 0zM14 13a1.5 1.5 0 103 0 1.5 1.5 0 10-3 0z";
const HALF_DISC = "M12 3a9 9 0 100 18 9 9 0 000-18zM12 5a7 7 0 010 14z";
const root = document.documentElement;

const icon = (d) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d }));

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  preferences.set("theme", root.dataset.theme);
}

function switchLanguage() {
  preferences.set("language", language === "en" ? "zh-CN" : "en");
  location.reload();
}

// A key presses, or focuses, the element that names it in `aria-keyshortcuts`.
function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  const named = document.querySelectorAll(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  const target = [...named].find((each) => each.offsetParent);
  if (!target) return;
  event.preventDefault();
  target.focus({ preventScroll: true });
  if (!target.matches("input")) target.click();
}

// Returns the element that a view draws in.
export function openShell({ navigation, status, banner }) {
  root.lang = language;
  root.dataset.theme = preferences.get("theme") ?? "";
  const main = h("main", { tabindex: -1 });
  const bar = h(
    "header.bar",
    h("button.skip", { onclick: () => main.focus() }, t("Skip to content")),
    h("span.brand", icon(CAT), h("span.wide", "MewCode")),
    navigation,
    h("span.spacer"),
    status,
    h("button.quiet", { onclick: switchLanguage }, language === "en" ? "中文" : "EN"),
    h(
      "button.quiet",
      { onclick: switchTheme, "aria-label": t("Switch between light and dark") },
      icon(HALF_DISC),
    ),
  );
  document.body.append(h("div.top", bar, banner), main);
  document.addEventListener("keydown", shortcut);
  return main;
}
