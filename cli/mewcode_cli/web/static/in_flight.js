// The tool calls that are under way, and the end of what each command has printed so far.

import { h, redraw } from "./dom.js";
import { mark } from "./parts.js";
import { t } from "./words.js";

const EVERY_MS = 1000;
const PLACES_SHOWN = 4;

function placeView({ path, calls, output }) {
  const call = ({ tool, subject }) => h("div.inline", h("span.tag.calm", tool), h("code.gist", subject));
  return h(
    "div.block",
    h("div.inline", mark("running"), h("strong", path.replaceAll("@", ""))),
    calls.map(call),
    output && h("div.tail", h("pre.code", output.trimEnd())),
  );
}

export function inFlight(state, signal) {
  const element = h("section.in-flight", { "aria-label": t("Under way") });
  async function refresh() {
    const isLive = state.run?.status === "running" && !document.hidden;
    // The page's own refresh reports an outage.
    const work = isLive ? ((await state.source.inFlight().catch(() => null))?.work ?? []) : [];
    redraw(element, work, () => [
      work.slice(0, PLACES_SHOWN).map(placeView),
      work.length > PLACES_SHOWN && h("p.muted", t("and {} more", work.length - PLACES_SHOWN)),
    ]);
    if (!signal.aborted) setTimeout(refresh, EVERY_MS);
  }
  if (state.source.inFlight) refresh();
  return element;
}
