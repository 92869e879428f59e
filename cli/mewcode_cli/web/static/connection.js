// Keeps a view up to date, and says so when it cannot.

import { ApiError } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { timeOfDay } from "./format.js";
import { t } from "./words.js";

const POLL_MS = 4000;
const RETRY_MS = 2000;
const LEAST_GAP_MS = 250;

export const light = h("span.light");
export const banner = h("div.banner", { role: "status" });

function report(error, fresh) {
  const trouble = error && t(error.status ? "Cannot refresh" : "Reconnecting…");
  document.body.classList.toggle("stale", Boolean(error));
  fill(light, h(`span.dot.${error ? "held" : "good"}`), h("span.wide", trouble || t("Live")));
  const age = fresh ? t("What you see is from {} and may be out of date.", timeOfDay(fresh)) : "";
  redraw(
    banner,
    error && [error.message, age],
    () => error && [h("strong", trouble), ` ${error.message} ${age}`],
  );
}

// Calls `refresh` now, then regularly, one call at a time. Returns a function that asks for one soon.
// `refused` gets an error that asking again would not cure.
export function keepFresh(refresh, { signal, refused }, every = POLL_MS) {
  let timer, fresh, busy, wanted;
  let notBefore = 0;

  function plan(delay) {
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(attempt, Math.max(delay, notBefore - performance.now()));
  }

  async function attempt() {
    if (signal.aborted || (document.hidden && fresh)) return;
    const began = performance.now();
    let error = null;
    [busy, wanted] = [true, false];
    try {
      await refresh();
      fresh = Date.now() / 1000;
    } catch (caught) {
      error = caught;
      if (!(error instanceof ApiError)) reportError(error);
    }
    busy = false;
    if (signal.aborted) return;
    if (error?.status >= 400 && error.status < 500) {
      report(null);
      return refused(error);
    }
    report(error, fresh);
    // Resting as long as the refresh took keeps a busy run from using up the server.
    notBefore = performance.now() + Math.min(Math.max(LEAST_GAP_MS, performance.now() - began), RETRY_MS);
    plan(error ? RETRY_MS : wanted ? 0 : every);
  }

  function soon() {
    wanted = true;
    if (!busy) plan(0);
  }

  document.addEventListener("visibilitychange", soon, { signal });
  attempt();
  return soon;
}
