export const NEWLINE = 0x0a;

/** Why output never reached a log, each as the end of a mark's sentence. */
export const GAP_CAUSES = {
  disk: 'because the disk was full or failing',
  engine: 'while the agent was not reading from the container engine',
  gateway: 'when the gateway crashed',
  tail: 'when the gateway crashed or had no room for it',
  link: 'with the link',
};

/** Output that never reached the log. It would have stood before the byte at `position`. */
export interface Gap {
  position: number;
  cause: keyof typeof GAP_CAUSES;
  bytes: number;
  /** Otherwise more than `bytes` may be missing. */
  isExact: boolean;
  /** Whether what follows it is the start of a line. */
  endsLine: boolean;
  /** How many of a device's messages are missing, where their sizes are unknown. */
  messages?: number;
}

/** A log's bytes by position, from `start`, which moves on as old ones are dropped, to `end`. */
export interface LogSource {
  readonly start: number;
  readonly end: number;
  /** Whether `start` is known to be the start of a line. */
  readonly startsWithLine: boolean;
  /** In order, one to a position. One at `end` may still grow, and those before `start` may be merged. */
  readonly gaps: readonly Gap[];
  /** Whether more may come. */
  readonly live: boolean;
  /** At most `length` bytes. None only at the end, or if `start` has just moved past `position`. */
  read(position: number, length?: number): Buffer;
  timeAt(position: number): number;
  positionSince(time: number): number;
  /** Resolves when it has grown, has lost output or is no longer live. */
  changed(signal: AbortSignal): Promise<void>;
  /** The log as it is now. It stays readable until it is closed, whatever the log drops meanwhile. */
  snapshot(): { log: LogSource; close: () => void };
}
