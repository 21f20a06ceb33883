import type { StockMessage } from './message.ts';

/** A host's way to its devices: a login's topic space, or a client of a site's broker. */
export interface HostLink {
  /** It is a site's broker, which may have other hosts. */
  readonly isShared: boolean;
  /** Grows while anything moves on the way to the devices, so that a deadline can measure silence. */
  readonly progress: number;
  /** Safe to repeat. */
  listen(filter: string): void;
  /** Whether a message on this topic would leave now. When that may have changed, call the host's `poke`. */
  reaches(topic: string): boolean;
  /** Sends it once, or not at all. It is never queued for a later connection. */
  publish(topic: string, payload: Buffer, retain: boolean): void;
  retained(topic: string): StockMessage | undefined;
}
