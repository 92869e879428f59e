// Dollars, tokens and durations are written as `mewcode.base.units` does it. A test compares the two.
import { language, t } from "./words.js";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
const calendar = new Intl.DateTimeFormat(language, {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});
const clock = new Intl.DateTimeFormat(language, { timeStyle: "medium", hourCycle: "h23" });

export const count = (number) => whole.format(number);
export const short = (number) => compact.format(number).replace("K", "k");
export const percent = (share) => (share == null ? "–" : `${Math.round(share * 100)}%`);
export const dateTime = (seconds) => calendar.format(seconds * 1000);
export const timeOfDay = (seconds) => clock.format(seconds * 1000);
export const fromIso = (text) => Date.parse(text) / 1000;
export const folderName = (path) => path.split("/").findLast(Boolean) ?? path;
export const projectName = (path) => `${folderName(path)} (${path})`;
export const tokensOf = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);
export const cacheHits = (usage) =>
  usage?.input_tokens ? usage.cache_read_tokens / usage.input_tokens : null;

export function dollars(usd) {
  if (usd == null) return t("unknown");
  return `$${(usd + 1e-9).toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

// Calls that have no price make a total a lower bound.
export function spent(usage) {
  return usage.usd == null && usage.known_usd
    ? t("at least {}", dollars(usage.known_usd))
    : dollars(usage.usd);
}

// Empty where no model was called.
export function cost(usage) {
  if (!tokensOf(usage)) return "";
  return (usage.usd ?? usage.known_usd) == null ? t("unknown cost") : spent(usage);
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.95) return `${+seconds.toFixed(1)}s`;
  const rounded = Math.round(seconds);
  const parts = { d: rounded / 86400, h: (rounded / 3600) % 24, m: (rounded / 60) % 60 };
  return Object.entries({ ...parts, s: rounded < 3600 ? rounded % 60 : 0 })
    .map(([unit, size]) => (size >= 1 ? Math.floor(size) + unit : ""))
    .join("");
}

export function ago(seconds) {
  const distance = seconds - Date.now() / 1000;
  for (const [unit, size] of [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ]) {
    if (Math.abs(distance) >= size) return relative.format(Math.round(distance / size), unit);
  }
  return t(distance > 5 ? "in a moment" : "just now");
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const joined = (...facts) => facts.filter(Boolean).join(" · ");
