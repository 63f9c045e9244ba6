import { type Signal, signal } from "@preact/signals";

/** A text that outlives a reload. Where the browser forbids storage, it lasts as long as the page. */
export function stored(area: "sessionStorage" | "localStorage", key: string): Signal<string> {
  const text = signal("");
  try {
    const storage = window[area];
    text.value = storage.getItem(key) ?? "";
    text.subscribe((value) => (value === "" ? storage.removeItem(key) : storage.setItem(key, value)));
  } catch {
    // The signal works without it.
  }
  return text;
}
