import type { SnapshotChange } from '../node/changes.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { Logger } from '../telemetry/logger.ts';
import { internalError } from '../session/internal-error.ts';

export interface VirtualNodeChange {
  virtual: VirtualNode;
  /**
   * `spec` is a change of what the device should do, or of its credentials.
   * `removed` is sent while its session is still open, so maybe twice.
   */
  what: SnapshotChange | 'spec' | 'removed';
}

export type VirtualNodeListener = (change: VirtualNodeChange) => unknown;

/** Those who follow all virtual nodes. They are told in the order in which they were added, and in the same tick. */
export class Listeners {
  readonly #listeners: VirtualNodeListener[] = [];
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
  }

  add(listener: VirtualNodeListener): void {
    this.#listeners.push(listener);
  }

  clear(): void {
    this.#listeners.length = 0;
  }

  /** Never throws. */
  tell(change: VirtualNodeChange): void {
    for (const listener of this.#listeners) {
      try {
        listener(change);
      } catch (error) {
        this.#contain(change, error);
      }
    }
  }

  /** The listener has missed a change, and a new session brings it up to date. The others first see this one open. */
  #contain({ virtual, what }: VirtualNodeChange, error: unknown): void {
    const cause = internalError(error);
    const session = virtual.newestSession;
    this.#log.error(
      { device: virtual.key, what, error: cause.message },
      "a listener failed on a device's change",
    );
    queueMicrotask(() => session?.isOpen && session.close(cause));
  }
}
