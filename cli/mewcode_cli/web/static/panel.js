// The heading that the panels of phases and steps share.

import { h } from "./dom.js";
import { t } from "./words.js";

// `move` is what `choose` gets; without it the button is disabled.
export function panelButton(text, label, key, choose, move) {
  const properties = {
    "aria-label": label,
    title: `${label} (${key})`,
    "aria-keyshortcuts": key,
    "data-key": key,
  };
  return h("button.quiet", { ...properties, disabled: !move, onclick: () => choose(move) }, text);
}

export function panelHeading(title, choose, ...buttons) {
  const close = panelButton("×", t("Close"), "Escape", choose, {});
  return h("header.panel-heading", h("h2", { tabindex: -1 }, title), buttons, close);
}
