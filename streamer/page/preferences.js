// Values that outlast a reload of the page. A browser that blocks storage keeps them only until then.

const fallback = new Map();

/** `storageName` is "localStorage", or "sessionStorage" for a value of this tab only. */
export function createPreference(key, defaultValue, storageName = "localStorage") {
  return {
    load() {
      try {
        return JSON.parse(window[storageName].getItem(`streamer.${key}`)) ?? defaultValue;
      } catch {
        return fallback.get(key) ?? defaultValue;
      }
    },
    save(value) {
      try {
        window[storageName].setItem(`streamer.${key}`, JSON.stringify(value));
      } catch {
        fallback.set(key, value);
      }
    },
  };
}
