// The served page: takes the token, and shows the view that the URL names.

import { get, runEvents, runSource } from "./api.js";
import { banner, keepFresh, light } from "./connection.js";
import { fill, h } from "./dom.js";
import { empty, withCode } from "./parts.js";
import { place } from "./place.js";
import { thisTab } from "./preferences.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { showDigest, showSchedules } from "./schedules.js";
import { openShell } from "./shell.js";
import { showSpend } from "./spend.js";
import { t } from "./words.js";

const VIEWS = [
  ["/", t("Runs"), showRuns],
  ["/spend", t("Spend"), showSpend],
  ["/schedules", t("Schedules"), showSchedules],
  ["/digest", t("Digest"), showDigest],
];
const navigation = h("nav");
const main = openShell({ navigation, status: light, banner });
let leaving = new AbortController();

// The token is never stored on disk, so a tab that lacks it asks this server's other tabs.
const otherTabs = new BroadcastChannel("token");
let isAsking = false;
otherTabs.onmessage = ({ data: token }) => {
  if (!token) return !isAsking && thisTab.get("token") && otherTabs.postMessage(thisTab.get("token"));
  if (!isAsking || token === thisTab.get("token")) return;
  thisTab.set("token", token);
  show();
};

function askForToken() {
  isAsking = true;
  otherTabs.postMessage(null);
  const field = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    "aria-label": t("Link or token"),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    thisTab.set("token", field.value.trim().split("#token=").pop());
    show();
  };
  const why =
    thisTab.get("token") && t("The token was not accepted; the server makes a new one when it starts.");
  const box = empty(t("This page needs the server's token"), why);
  box.append(
    h("p", withCode(t("Open the link that `mewcode serve` printed, or paste it here."))),
    h("form.inline", { onsubmit }, field, h("button.primary", t("Continue"))),
  );
  fill(main, box);
  fill(light);
  field.focus();
}

function refused(error) {
  leaving.abort();
  if (error.status === 401) return askForToken();
  const box = empty(t("This cannot be shown"), error.message);
  box.append(h("a", { href: "#/" }, t("Back to the runs")));
  fill(main, box);
}

// A run that stands still is not read again until its stream says something.
function showLiveRun(id, visit) {
  const { attempt } = place().options;
  let [run, news, seen] = [null, 0, 0];
  function wake() {
    news += 1;
    soon();
  }
  const listen = runEvents(id, visit.signal, wake);
  const refresh = showRun(main, runSource(id, attempt), visit.signal, wake);
  const soon = keepFresh(async () => {
    const known = news;
    if (!run || known > seen || run.status === "running") run = await refresh();
    else await get("/server");
    seen = known;
    if (!attempt) listen(run);
  }, visit);
}

function show() {
  isAsking = false;
  if (location.hash.startsWith("#token=")) {
    thisTab.set("token", location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  leaving.abort();
  leaving = new AbortController();
  const visit = { signal: leaving.signal, refused };
  const { path } = place();
  const [current, title, view] = VIEWS.find(([each]) => each === path) ?? VIEWS[0];
  const link = ([to, name]) =>
    h("a", { href: `#${to}`, "data-key": to, "aria-current": to === current && "page" }, name);
  fill(navigation, VIEWS.map(link));
  document.title = `${title} · MewCode`;
  if (!thisTab.get("token")) askForToken();
  else if (path.startsWith("/runs/"))
    showLiveRun(new URLSearchParams(`id=${path.slice(6)}`).get("id"), visit);
  else view(main, visit);
}

window.addEventListener("hashchange", show);
show();
