/** A device that keeps reporting costs at most one write in this time. */
const WINDOW_MS = 1000;

/** Lets the first report through to the controllers at once, and the latest of the others when the window ends. */
export interface StatusWindow {
  /** Grows each time that the controllers are to look. */
  readonly revision: number;
  readonly endsAt: number;
  readonly hasPending: boolean;
}

export const NO_WINDOW: StatusWindow = { revision: 0, endsAt: -Infinity, hasPending: false };

export function withReport(window: StatusWindow, nowMs: number): StatusWindow {
  if (nowMs < window.endsAt) return window.hasPending ? window : { ...window, hasPending: true };
  return { revision: window.revision + 1, endsAt: nowMs + WINDOW_MS, hasPending: false };
}
