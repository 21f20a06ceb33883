/** The commands with which a device's owner parks and wakes it for its pool. */
export interface StandbyFacet {
  /**
   * Runs one, and resolves once it has begun. Its outcome comes through `nodeInfo$`. Each call runs it at most once,
   * so repeat a call only while NodeInfo's `standby` shows that it is still due.
   */
  put(order: { park: boolean; turn: number }): Promise<void>;
}

/** For a device that disconnects between its wakes. */
export interface SleepFacet {
  /** It is waiting to be told that it may sleep. `nodeInfo$` emits when that begins. */
  readonly isRequested: boolean;
  /** Tells it to, and ends the session, so that nothing can be lost to the sleep. May be repeated. */
  allow(): void;
}
