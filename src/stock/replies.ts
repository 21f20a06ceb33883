/** A request waits for its answer through so much silence on the link. */
export const REPLY_SILENCE_MS = 20_000;
export const MAX_REPLY_LENGTH = 64 * 1024;
/** In place of a reply. */
export const SENT = 'sent; the device does not answer this';
