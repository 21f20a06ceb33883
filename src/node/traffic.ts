import type { Traffic } from '../broker/connection.ts';

/** Less than this is not worth a write of its own. */
const NOTABLE_BYTES = 64 * 1024;

/** A device's bytes, carried on from what its EdgeDevice last showed. An open session counts its own. */
export interface TrafficCount {
  readonly ofEndedSessions: Readonly<Traffic>;
  /** Work, as opposed to pings and usage reports, has ended since the count was last shown. */
  readonly hasWorked: boolean;
}

export const NO_TRAFFIC: TrafficCount = { ofEndedSessions: { received: 0, sent: 0 }, hasWorked: false };

export function addTraffic(one: Traffic, { received = 0, sent = 0 }: Partial<Traffic> = {}): Traffic {
  return { received: one.received + received, sent: one.sent + sent };
}

export function isNotablyMore(total: Traffic, { received = 0, sent = 0 }: Partial<Traffic> = {}): boolean {
  return total.received + total.sent - received - sent >= NOTABLE_BYTES;
}
