// From the text of a config, in either form, to what it describes. Nothing here has an effect.
import { isObject } from '../json-object.ts';
import { messageOf } from '../errors.ts';
import { STOCK_LIMITS, requireWithin } from '../limits.ts';
import { addressOf } from './address.ts';
import { type AvailabilitySpec, availabilityOf } from './availability.ts';
import { Config, type Cost } from './config/config.ts';
import { type DeviceInfo, deviceInfoOf } from './device-info.ts';
import type { Features } from './config/facet.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';
import { LEFT_OUT, PLATFORMS } from './platforms/table.ts';

/** What a component of the device form takes from the config around it. */
const SHARED_KEYS = [
  'availability_mode',
  'availability_template',
  'command_topic',
  'payload_available',
  'payload_not_available',
  'state_topic',
];
/** A component that has either of these takes neither. */
const AVAILABILITY_KEYS = ['availability', 'availability_topic'];

export interface EntitySpec {
  /** The object id of its topic, or its key among the components. */
  id: string;
  platform: string;
  features: Features;
  availability: AvailabilitySpec | undefined;
}

export interface Discovery {
  device: DeviceInfo;
  entities: EntitySpec[];
  /** Of the entities that are left out, by subject. */
  problems: [subject: string, problem: string][];
  cost: Cost;
}

export function parseConfig(text: string): Config {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    throw new Error('its config is not JSON', { cause: error });
  }
  if (!isObject(json)) throw new Error('its config is not a JSON object');
  return new Config(json);
}

function entityOf(id: string, platform: string, config: Config): EntitySpec | undefined {
  if (LEFT_OUT.has(platform)) return undefined;
  requireWithin(id.length, STOCK_LIMITS.idLength, 'characters in an id');
  const featuresOf = PLATFORMS.get(platform);
  if (!featuresOf) throw new Error(`the platform "${platform.slice(0, 40)}" is not supported`);
  const features = featuresOf(config);
  const facets = features.facets?.filter(({ state, write }) => state ?? write);
  if (!facets?.length && !features.actions?.length && !features.install) return undefined;
  return { id, platform, features: { ...features, facets }, availability: availabilityOf(config) };
}

function componentOf(parent: Config, id: string, json: unknown): EntitySpec | undefined {
  // That is how one is removed.
  if (isObject(json) && Object.keys(json).every((key) => key === 'p' || key === 'platform')) return undefined;
  const config = parent.child(json, 'it');
  config.require('platform');
  config.inherit(parent, SHARED_KEYS);
  if (!AVAILABILITY_KEYS.some((key) => config.has(key))) config.inherit(parent, AVAILABILITY_KEYS);
  return entityOf(id, config.text('platform') as string, config);
}

/** Throws if the whole config is of no use. */
export function discoveryOf(key: string, config: Config): Discovery {
  const { component, object } = addressOf(key);
  const found: Discovery = { device: deviceInfoOf(config), entities: [], problems: [], cost: config.cost };
  const add = (subject: string, read: () => EntitySpec | undefined): void => {
    try {
      const entity = read();
      if (entity) found.entities.push(entity);
    } catch (error) {
      found.problems.push([subject, messageOf(error)]);
    }
  };
  if (component !== 'device') {
    add(key, () => entityOf(object, component, config));
    return found;
  }
  if (config.has('child_devices')) found.problems.push([key, 'its child devices are not supported']);
  const components = config.get('components') ?? (config.has('child_devices') ? {} : undefined);
  if (!isObject(components)) throw new Error('it has no components');
  const entries = Object.entries(components);
  requireWithin(entries.length, DISCOVERY_LIMITS.componentsOfConfig, 'components');
  for (const [id, json] of entries) {
    add(`${key} ${id.slice(0, 100)}`, () => componentOf(config, id, json));
    // Components inherit templates, so a short config could have us compile without end.
    requireWithin(
      config.cost.templateCharacters,
      DISCOVERY_LIMITS.templateCharacters,
      'characters in templates',
    );
  }
  return found;
}
