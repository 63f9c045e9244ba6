import { signal } from "@preact/signals";

/** The Date header has whole seconds, so a smaller difference says nothing about the clocks. */
const LEAST_SKEW_MS = 3000;
let skewMs = 0;

/** The server's time in milliseconds, so that a laptop with a wrong clock still shows true ages. */
export const now = signal(Date.now());

export function syncClock(dateHeader: string | null): void {
  const measured = Date.parse(dateHeader ?? "") + 500 - Date.now();
  skewMs = Math.abs(measured) > LEAST_SKEW_MS ? measured : 0;
  tick();
}

function tick(): void {
  if (!document.hidden) now.value = Date.now() + skewMs;
}

setInterval(tick, 1000);
