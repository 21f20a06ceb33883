import type { StockMessage } from '../message.ts';
import { numberAt, parseObject, textAt, type Json } from './components/json.ts';

/** As in the device's own settings. */
const MAX_PREFIX_LENGTH = 300;
/** A filter cannot begin with `#`, and all of a site's traffic is too much to read. */
const MAX_SHARED_LEVELS = 6;
const DEVICE_TOPIC = /\/(online|announce|events\/rpc|status\/[^/]+)$/;

/** Every Shelly listens here. Each answers `announce` on `<prefix>/announce`, and again on SHARED_ANNOUNCE. */
export const SHARED_COMMAND = 'shellies/command';
const SHARED_ANNOUNCE = 'shellies/announce';

export const FILTERS = Array.from({ length: MAX_SHARED_LEVELS }, (_, at) => '+/'.repeat(at + 1)).flatMap(
  (prefix) => [`${prefix}online`, `${prefix}announce`, `${prefix}events/rpc`],
);

export function splitTopic(topic: string): { prefix: string; suffix: string } | undefined {
  const match = topic === SHARED_ANNOUNCE ? null : DEVICE_TOPIC.exec(topic);
  if (!match || match.index === 0 || match.index > MAX_PREFIX_LENGTH) return undefined;
  return { prefix: topic.slice(0, match.index), suffix: match[1] as string };
}

/** Gen1 and many other devices have such a will too. */
export function prefixOfWill(will: StockMessage | undefined): string | undefined {
  const parts = will && String(will.payload) === 'false' ? splitTopic(will.topic) : undefined;
  return parts?.suffix === 'online' ? parts.prefix : undefined;
}

/** Only with this subscription beside it does a will show Gen2. */
export function prefixOfSubscription(filter: string, will: StockMessage | undefined): string | undefined {
  const prefix = prefixOfWill(will);
  return filter === `${prefix}/rpc` || filter === `${prefix}/rpc/#` ? prefix : undefined;
}

export function notificationIn(payload: Buffer): Json | undefined {
  const frame = parseObject(payload);
  const isNotification = /^Notify(Status|FullStatus|Event)$/.test(textAt(frame, 'method') ?? '');
  return isNotification && textAt(frame, 'src') ? frame : undefined;
}

/** Gen1 announces itself too, without `gen`. */
export function isAnnouncement(payload: Buffer): boolean {
  return (numberAt(parseObject(payload), 'gen') ?? 1) >= 2;
}
