const KIB = 1024;
const MIB = 1024 * KIB;

/** For one site's broker, beside STOCK_LIMITS. */
export const SITE_LIMITS = {
  /** On one agent. */
  brokers: 8,
  /** A larger message is skipped. */
  packetBytes: MIB,
  /** Each KiB counts as one more. The burst is for all that is retained. */
  messages: { burst: 100_000, perSecond: 5000 },
  subscriptions: { count: 32_768, bytes: 4 * MIB },
  /** The latest messages on the topics that are retained. */
  retained: { bytes: 2 * MIB, messageBytes: 16 * KIB },
  /** Nothing more is published while the broker has not taken this much. */
  unsentBytes: MIB,
};
