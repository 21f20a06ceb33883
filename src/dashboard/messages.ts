// All that the server tells the page. Each is built field by field, so that no spec can slip through.
import type { DeviceFacts } from '../views/device-screen.ts';

export interface Scope {
  server: string;
  /** Undefined for all of them. */
  namespace?: string;
  /** What the user has no permission to see, as sentences. */
  leftOut: string[];
}

export interface DeviceRow {
  key: string;
  phase: string;
  isCordoned: boolean;
  agent: string;
  pods: number;
  /** The most pressing one. */
  problem: string;
}

export interface PeripheralRow {
  name: string;
  driver: string;
  state: string;
  readings: string;
  message: string;
}

export interface DeviceDetail extends Omit<DeviceFacts, 'peripherals'> {
  labels: Record<string, string>;
  peripherals: PeripheralRow[];
}

export interface JobRow {
  key: string;
  /** Changes whenever its results may have. */
  version: string;
  created: string;
  phase: string;
  message: string;
  succeeded: number;
  failed: number;
  running: number;
  waiting: number;
}

export interface PoolRow {
  key: string;
  minSize: number;
  maxSize: number;
  target: number;
  active: number;
  waking: number;
  parking: number;
  standby: number;
  wakeFailed: number;
  pricePerHour: string;
  message: string;
}

export interface OfferRow {
  key: string;
  phase: string;
  offered: string;
  prices: Record<string, string>;
  received: string;
  message: string;
}

export interface Lists {
  jobs: JobRow[];
  pools: PoolRow[];
  offers: OfferRow[];
}

/** One line of the feed. A list is there only if it has changed. */
export interface Update extends Partial<Lists> {
  /** Only in the first, which has every device. */
  scope?: Scope;
  changed: DeviceRow[];
  gone: string[];
  /** Why the server itself is behind the cluster, while it is. */
  trouble?: string;
}

/** The feed is never quiet for longer, so the page can tell a dead one. */
export const HEARTBEAT_MS = 5000;
