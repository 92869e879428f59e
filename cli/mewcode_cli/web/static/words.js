// The page's own words, in the reader's language. The English text is the key.

import { preferences } from "./preferences.js";
import { CHINESE } from "./words_zh.js";

const wanted = preferences.get("language") ?? navigator.language;
export const language = wanted.startsWith("zh") ? "zh-CN" : "en";

// Each {} takes the next value.
export function t(text, ...values) {
  const words = language === "zh-CN" && Object.hasOwn(CHINESE, text) ? CHINESE[text] : text;
  return words.replaceAll("{}", () => values.shift());
}
