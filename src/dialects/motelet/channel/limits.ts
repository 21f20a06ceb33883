const MIB = 1024 * 1024;

export const LINK_LIMITS = {
  /** How long a device may stay silent about a call, while nothing moves that could be ahead of its answer. */
  replyMs: 30_000,
  /** Calls that were given up on, and whose answers are still used if they come. */
  lateCalls: 256,
  /** How long a connection that was replaced has to show that another device is behind it. */
  replacedMs: 5000,
  /** A sliced reply, once joined. */
  replyBytes: 4 * MIB,
  /** How long a missing envelope is awaited after a later one has come. */
  gapMs: 5000,
  /** Held per stream for a missing envelope. */
  reorder: { envelopes: 1024, bytes: 4 * MIB },
  /** Exec, attach, log and port-forward streams open at once on one device. */
  streams: 256,
  /** A device without credit is not read from while a stream holds this much for its reader... */
  unreadBytes: 8 * MIB,
  /** ...and the stream fails when it has held up the device's others for this long. */
  stallMs: 10_000,
  /** A device's own metrics, once decompressed. */
  metricsBytes: 8 * MIB,
  /** Kept after a reconnect for jobs that have yet to pick up their streams. */
  early: { ms: 60_000, envelopes: 256, bytes: MIB },
};
