import { requireWithin } from '../limits.ts';
import type { Config } from './config/config.ts';
import type { Decode } from './config/facet.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';
import type { StateTemplate } from './config/payload.ts';
import { ignored, onOrOff } from './platforms/states.ts';

/** One topic that says whether something is online. */
export interface PresenceSpec {
  /** The same for all that read the same topic in the same way. */
  key: string;
  topic: string;
  template: StateTemplate | undefined;
  decode: Decode;
}

const MODES = ['all', 'any', 'latest'] as const;
export type AvailabilityMode = (typeof MODES)[number];

export interface AvailabilitySpec {
  mode: AvailabilityMode;
  presences: PresenceSpec[];
}

function presenceOf(config: Config, topicKey: string, templateKey: string): PresenceSpec[] {
  const topic = config.stateTopic(topicKey);
  if (topic === undefined) return [];
  const online = config.text('payload_available') ?? 'online';
  const offline = config.text('payload_not_available') ?? 'offline';
  // They are part of the key, and the device form repeats them for each component.
  requireWithin(
    online.length + offline.length,
    DISCOVERY_LIMITS.topicLength,
    'characters in its words for availability',
  );
  const key = JSON.stringify([topic, config.text(templateKey), online, offline]);
  return [{ key, topic, template: config.template(templateKey), decode: onOrOff(online, offline, ignored) }];
}

export function availabilityOf(config: Config): AvailabilitySpec | undefined {
  const list = config.list('availability');
  requireWithin(list.length, DISCOVERY_LIMITS.availabilityTopicsOfEntity, 'availability topics');
  const presences = [
    ...presenceOf(config, 'availability_topic', 'availability_template'),
    ...list.flatMap((each) => presenceOf(config.child(each, 'availability'), 'topic', 'value_template')),
  ];
  const written = config.text('availability_mode') ?? 'latest';
  const mode = MODES.find((each) => each === written);
  if (!mode) throw new Error('availability_mode is not all, any or latest');
  return presences.length > 0 ? { mode, presences } : undefined;
}
