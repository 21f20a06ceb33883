import type { StockMessage } from '../message.ts';
import { areSiblings, DISCOVERY, hasLevel, pathOf } from './topics.ts';

/** Others have a topic named LWT too, but not these words with a capital. */
function isLwt({ topic, payload }: StockMessage): boolean {
  return topic.endsWith('/LWT') && payload.length < 8 && /^O(n|ff)line$/.test(payload.toString());
}

/** Whether it shows a device that has the default prefixes. */
export function isTelemetry(message: StockMessage): boolean {
  const { topic, payload } = message;
  if (!topic.includes('tele/') || !hasLevel(pathOf(topic), 'tele')) return false;
  if (topic.endsWith('/STATE')) return payload.includes('"Uptime"');
  if (topic.endsWith('/SENSOR')) return payload.includes('"Time"');
  return topic.endsWith('/INFO1') ? payload.includes('"FallbackTopic"') : isLwt(message);
}

/** Whether a subscription could be the one to its commands, of a device that has renamed its prefixes. */
export function isBesideWill(filter: string, will: StockMessage | undefined): boolean {
  return (
    will !== undefined &&
    isLwt(will) &&
    filter.endsWith('/#') &&
    areSiblings(pathOf(will.topic), pathOf(filter))
  );
}

export const isTasmota = (message: StockMessage): boolean =>
  isTelemetry(message) || DISCOVERY.test(message.topic);
