import { isTopicName } from '../../protocol/topic-filter.ts';

/** What a device's topics begin with. Each ends in a slash, and one more level makes a topic. */
export interface Topics {
  cmnd: string;
  stat: string;
  tele: string;
}

const MAX_LENGTH = 200;
/** The default group, and its name before Tasmota 7. */
const GROUP = /(^|\/)(tasmotas|sonoffs)\//;

export const DISCOVERY = /^tasmota\/discovery\/[0-9A-F]{12}\/(config|sensors)$/;
/** Every device subscribes to this, however its other topics are named. */
export const FALLBACK_FILTER = /^cmnd\/[^/]+_fb\/#$/;

export const pathOf = (topic: string): string => topic.slice(0, topic.lastIndexOf('/') + 1);

export const hasLevel = (path: string, level: string): boolean => `/${path}`.includes(`/${level}/`);

const levelsOf = (path: string): string[] => path.split('/').slice(0, -1);

/** With the default prefixes. A FullTopic without a prefix still has one for commands, at its end. */
export function topicsBeside(tele: string): Topics {
  if (!hasLevel(tele, 'tele')) return { cmnd: `${tele}cmnd/`, stat: tele, tele };
  const withPrefix = (prefix: string): string => `/${tele}`.replace('/tele/', `/${prefix}/`).slice(1);
  return { cmnd: withPrefix('cmnd'), stat: withPrefix('stat'), tele };
}

/** Whether they could be one device's, and differ only in the prefix. */
export function areSiblings(tele: string, other: string): boolean {
  const ours = levelsOf(tele);
  const theirs = levelsOf(other);
  if (theirs.length === ours.length + 1) return other.startsWith(tele);
  return theirs.length === ours.length && ours.filter((level, at) => level !== theirs[at]).length <= 1;
}

/** Throws unless it is safe to subscribe and to send commands to them. */
export function checkTopics({ cmnd, stat, tele }: Topics): void {
  if (![cmnd, stat, tele].every((path) => path.length <= MAX_LENGTH && isTopicName(path)))
    throw new Error(`its topics must have no wildcard, and at most ${MAX_LENGTH} characters`);
  if (GROUP.test(cmnd))
    throw new Error("its topic is Tasmota's group topic, on which every device would obey a command");
}

/** Such as `kitchen` for `tele/kitchen/`. */
export function nameIn({ cmnd, tele }: Topics): string {
  const shared = new Set(levelsOf(cmnd));
  const levels = levelsOf(tele).filter((level) => shared.has(level));
  return levels.join('/') || 'tasmota';
}
