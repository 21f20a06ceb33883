import type { Traffic } from '../broker/connection.ts';

/** Less than this is not worth a write of its own. */
const NOTABLE_BYTES = 64 * 1024;
/** Work that ends within this time is shown together. */
const WORK_WINDOW_MS = 10_000;

/** A device's bytes, carried on from what its EdgeDevice last showed. An open session counts its own. */
export interface TrafficCount {
  readonly ofEndedSessions: Readonly<Traffic>;
  /** Work, as opposed to pings and usage reports, has ended since the count was last shown. */
  readonly hasWorked: boolean;
  /** When work that has just ended sets `hasWorked`. */
  readonly workDueAt?: number;
}

export const NO_TRAFFIC: TrafficCount = { ofEndedSessions: { received: 0, sent: 0 }, hasWorked: false };

export function withWork(traffic: TrafficCount, nowMs: number): TrafficCount {
  return traffic.workDueAt === undefined ? { ...traffic, workDueAt: nowMs + WORK_WINDOW_MS } : traffic;
}

export function addTraffic(one: Traffic, { received = 0, sent = 0 }: Partial<Traffic> = {}): Traffic {
  return { received: one.received + received, sent: one.sent + sent };
}

export function isNotablyMore(total: Traffic, { received = 0, sent = 0 }: Partial<Traffic> = {}): boolean {
  return total.received + total.sent - received - sent >= NOTABLE_BYTES;
}
