// A light's colour is its channels with commas between them, in each of its own modes, so that a write reads back exactly.
import { isObject } from '../../json-object.ts';
import { isDecimal } from '../../../formats/decimal.ts';
import { Unsupported } from '../../errors.ts';
import type { Value } from '../../thing.ts';
import type { Config } from '../config/config.ts';
import type { Decode, Facet } from '../config/facet.ts';
import { asWord, objectIn, stateAt, unexpected } from './states.ts';
import { type Encode, writeTo } from './writes.ts';

interface Channel {
  /** In a JSON state or command. */
  key: string;
  /** In a command template. */
  variable: string;
  max: number;
}

const byte = (key: string, variable: string): Channel => ({ key, variable, max: 255 });
const RGB = [byte('r', 'red'), byte('g', 'green'), byte('b', 'blue')];

const MODES = Object.entries<Channel[]>({
  rgb: RGB,
  rgbw: [...RGB, byte('w', 'white')],
  rgbww: [...RGB, byte('c', 'cold_white'), byte('w', 'warm_white')],
  hs: [
    { key: 'h', variable: 'hue', max: 360 },
    { key: 's', variable: 'sat', max: 100 },
  ],
  xy: [
    { key: 'x', variable: 'x', max: 1 },
    { key: 'y', variable: 'y', max: 1 },
  ],
});

function numbersIn(text: string, channels: Channel[]): number[] | undefined {
  const parts = text.split(',', channels.length + 1).map((part) => part.trim());
  return parts.length === channels.length && parts.every(isDecimal) ? parts.map(Number) : undefined;
}

function asColor(channels: Channel[]): Decode {
  return (text) => {
    if (text === '' || text === 'None') return asWord(text);
    const numbers = numbersIn(text, channels);
    if (!numbers) throw unexpected(text, `${channels.length} numbers`);
    return numbers.join(',');
  };
}

/** By each channel's key or variable. Only the form in which it would be reported is taken. */
function written(value: Value, channels: Channel[], name: 'key' | 'variable'): Record<string, number> {
  const numbers = numbersIn(String(value), channels);
  const fits = channels.every(
    ({ max }, at) => numbers && Number(numbers[at]) >= 0 && Number(numbers[at]) <= max,
  );
  if (!fits || numbers?.join(',') !== value)
    throw new Unsupported(
      `it takes plain numbers with commas, of at most ${channels.map(({ max }) => max).join(',')}`,
    );
  return Object.fromEntries(channels.map((channel, at) => [channel[name], Number(numbers[at])]));
}

export function basicColors(config: Config): Facet[] {
  return MODES.map(([name, channels]) => {
    const encode: Encode = (payload) => ({ payload, variables: written(payload, channels, 'variable') });
    return {
      name,
      type: 'text',
      state: stateAt(config, [`${name}_state_topic`, `${name}_value_template`], asColor(channels)),
      write: writeTo(config, [`${name}_command_topic`, `${name}_command_template`], encode),
    };
  });
}

/** A state that names the light's mode leaves out the values of its other modes, which are then unknown. */
export function ofMode(decode: Decode): Decode {
  return (text, siblings) => {
    const value = decode(text, siblings);
    return value === undefined && objectIn(text)?.color_mode !== undefined ? null : value;
  };
}

function jsonColor(channels: Channel[]): Decode {
  return ofMode((text) => {
    const color = objectIn(text)?.color;
    const numbers = channels.map(({ key }) => (isObject(color) ? color[key] : undefined));
    return numbers.every((each) => typeof each === 'number') ? numbers.join(',') : undefined;
  });
}

/** Before there were modes, a config had a flag for each. */
export function jsonColors(config: Config, modes: string[]): Facet[] {
  return MODES.filter(([name]) => modes.includes(name) || config.get(name) === true).map(
    ([name, channels]) => {
      const encode: Encode = (value) => ({
        payload: JSON.stringify({ state: 'ON', color: written(value, channels, 'key') }),
      });
      const state = stateAt(config, ['state_topic'], jsonColor(channels));
      return { name, type: 'text', state, write: writeTo(config, ['command_topic'], encode) };
    },
  );
}

/** Each channel has a template of its own. */
export function templateColors(config: Config): Facet[] {
  const sources = RGB.map(({ variable }) => config.text(`${variable}_template`));
  if (!sources.every(Boolean)) return [];
  const joined = config.child({ template: sources.join(',') }, 'it').template('template');
  const topic = config.stateTopic('state_topic');
  const color = asColor(RGB);
  const decode: Decode = (text, siblings) => {
    if (/^[\s,]*$/.test(text)) return undefined;
    return text.includes('None') ? null : color(text, siblings);
  };
  const encode: Encode = (value) => ({
    payload: '',
    variables: { state: true, ...written(value, RGB, 'variable') },
  });
  return [
    {
      name: 'rgb',
      type: 'text',
      state: topic === undefined ? undefined : { topic, template: joined, decode },
      write: writeTo(config, ['command_topic', 'command_on_template'], encode),
    },
  ];
}
