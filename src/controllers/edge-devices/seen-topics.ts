import { MAX_SEEN_TOPICS, type EdgeDeviceStatus } from '../../resources/edge-device.ts';
import type { MqttReport } from '../../session/node-info.ts';

type Shown = EdgeDeviceStatus['mqtt'];

const keysIn = (sample: string): string => sample.match(/"[^"]*":/g)?.join('') ?? '';
const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

/**
 * Adds a session's topics to those that the status shows, since a device may use each in a connection of its own.
 * A sample stays until its keys change, so that values cost no write.
 */
export function seenTopics(report: MqttReport, stored: Shown): Shown {
  const samples = new Map(stored?.topics?.map(({ topic, sample }) => [topic, sample]));
  for (const topic of report.claimed ?? []) samples.delete(topic);
  for (const { topic, sample } of report.topics) {
    const earlier = samples.get(topic);
    const isAlike = earlier && keysIn(earlier.slice(0, 100)) === keysIn(sample.slice(0, 100));
    samples.delete(topic);
    samples.set(topic, isAlike ? earlier : sample);
  }
  const topics = [...samples.keys()].slice(-MAX_SEEN_TOPICS).sort();
  const subscriptions = [...new Set(report.subscriptions?.concat(stored?.subscriptions ?? []))];
  const shown = {
    problems: unlessEmpty(report.problems),
    topics: unlessEmpty(topics.map((topic) => ({ topic, sample: samples.get(topic) as string }))),
    subscriptions: unlessEmpty(subscriptions.slice(0, MAX_SEEN_TOPICS).sort()),
  };
  return Object.values(shown).some(Boolean) ? shown : undefined;
}
