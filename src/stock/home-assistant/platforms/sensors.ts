// The platforms that are only read.
import type { Value } from '../../thing.ts';
import type { Config } from '../config/config.ts';
import type { Decode, Features, State } from '../config/facet.ts';
import { switchWords } from './facets.ts';
import { asNumber, asText, asWord, ignored, inJson, mainState, oneOf, onOrOff, resetBy } from './states.ts';

const TEXT_CLASSES = ['date', 'enum', 'timestamp', 'uptime'];

function expiringState(config: Config, decode: Decode): State {
  config.require('state_topic');
  const state = mainState(config, decode) as State;
  const expireAfter = config.number('expire_after');
  return expireAfter ? { ...state, expireAfter } : state;
}

/** ESPHome says `nan` for a missing reading, whether or not the sensor has a unit. */
const asReading = (text: string): Value => (text === 'nan' ? null : asText(text));

export function sensor(config: Config): Features {
  const unit = config.text('unit_of_measurement') || undefined;
  const deviceClass = config.text('device_class');
  const isNumeric = deviceClass
    ? !TEXT_CLASSES.includes(deviceClass)
    : Boolean(unit ?? config.text('state_class')) || config.has('suggested_display_precision');
  const state = expiringState(config, isNumeric ? asNumber : asReading);
  return { facets: [{ type: isNumeric ? 'number' : 'text', unit, state }] };
}

export function binarySensor(config: Config): Features {
  const { on, off } = switchWords(config);
  // Any other word may be meant for another sensor: a radio bridge sends all its codes on one topic.
  const state = expiringState(config, onOrOff(on, off, ignored));
  const offDelay = config.number('off_delay');
  return { facets: [{ type: 'boolean', state: offDelay === undefined ? state : { ...state, offDelay } }] };
}

const asEventType = inJson('event_type', asWord);

/** Zigbee2MQTT's template has loops that split an action such as `1_single` into attributes. We show all of it. */
const isZigbeeAction = (template: string): boolean =>
  template.includes('{% set action_value = value_json.action') && template.includes('namespace(');
const ACTION = "{{ value_json.action or '' }}";

export function event(config: Config): Features {
  config.require('state_topic');
  const template = config.text('value_template');
  const reader =
    template && isZigbeeAction(template)
      ? config.child({ state_topic: config.text('state_topic'), value_template: ACTION }, 'it')
      : config;
  const state = mainState(reader, asEventType) as State;
  return { facets: [{ type: 'text', state: { ...state, isEvent: true } }] };
}

/** One that has only coordinates has no state topic. */
export function deviceTracker(config: Config): Features {
  const places = ['home', 'not_home'].map((place): [string, Value] => [
    config.text(`payload_${place}`) ?? place,
    place,
  ]);
  const decode = resetBy(config.text('payload_reset'), oneOf(places, asWord));
  return { facets: [{ type: 'text', state: mainState(config, decode) }] };
}
