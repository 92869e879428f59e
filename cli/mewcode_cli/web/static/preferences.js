// What the browser remembers. Storage may be refused, as it often is for a page opened from a file.

function storage(name) {
  const fallback = new Map();
  return {
    get(key) {
      try {
        return window[name].getItem(`mewcode.${key}`);
      } catch {
        return fallback.get(key) ?? null;
      }
    },
    set(key, value) {
      try {
        window[name].setItem(`mewcode.${key}`, value);
      } catch {
        fallback.set(key, value);
      }
    },
  };
}

export const preferences = storage("localStorage");
export const thisTab = storage("sessionStorage");
