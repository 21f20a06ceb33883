// How the text of a state becomes a value.
import { isObject } from '../../json-object.ts';
import { isDecimal } from '../../../formats/decimal.ts';
import { printable } from '../../../protocol/text.ts';
import type { Value } from '../../thing.ts';
import { type Config, pythonText } from '../config/config.ts';
import type { Decode, State } from '../config/facet.ts';

/** With the first of the templates that the config has. Undefined without the topic. */
export function stateAt(
  config: Config,
  [topicKey, ...templateKeys]: [topic: string, ...templates: string[]],
  decode: Decode,
): State | undefined {
  const topic = config.stateTopic(topicKey);
  return topic === undefined ? undefined : { topic, template: config.template(...templateKeys), decode };
}

export function mainState(config: Config, decode: Decode): State | undefined {
  return stateAt(config, ['state_topic', 'value_template'], decode);
}

export function unexpected(text: string, expected: string): Error {
  return new Error(`its state "${printable(text, 40)}" is not ${expected}`);
}

/** It stays text, so that no digit is lost. */
export function asNumber(text: string): Value | undefined {
  const trimmed = text.trim();
  if (isDecimal(trimmed)) return trimmed;
  if (trimmed === '') return undefined;
  if (/^(None|null|unknown|unavailable|[+-]?(nan|inf|infinity))$/i.test(trimmed)) return null;
  throw unexpected(text, 'a number');
}

export function asText(text: string): Value {
  return text === 'None' ? null : text;
}

/** One of a few words, of which none is empty. */
export function asWord(text: string): Value | undefined {
  return text === '' ? undefined : asText(text);
}

/** An option may be called None, as ESPHome's lack of an effect is. */
export function asOption(options: string[] | undefined): Decode {
  return options?.includes('None') ? (text) => text || undefined : asWord;
}

/** `true` in a message and `True` from a template or a config are one word. */
const normal = (text: string): string => (text === 'True' || text === 'False' ? text.toLowerCase() : text);

/** Of two meanings for one word the first counts. `other` reads any other text. */
export function oneOf(meanings: [word: string, value: Value][], other?: Decode): Decode {
  const known = meanings.map(([word, value]): [string, Value] => [normal(word), value]);
  return (text, siblings) => {
    const word = normal(text);
    for (const [each, value] of known) if (each === word) return value;
    if (text === '' || text === 'None') return asWord(text);
    if (other) return other(text, siblings);
    throw unexpected(text, known.map(([each]) => printable(each, 20)).join(' or '));
  };
}

export function onOrOff(on: string, off: string, other?: Decode): Decode {
  return oneOf(
    [
      [on, true],
      [off, false],
    ],
    other,
  );
}

/** Each state's word is in the config as `state_<state>`. */
export function stateWords(config: Config, defaults: Record<string, string>): [string, Value][] {
  return Object.entries(defaults).map(([state, word]) => [config.text(`state_${state}`) ?? word, state]);
}

export function resetBy(word: string | undefined, decode: Decode): Decode {
  return word === undefined ? decode : (text, siblings) => (text === word ? null : decode(text, siblings));
}

/** For a state that may be a JSON object with the value under `key`. `bare` reads any other. */
export function inJson(key: string, decode: Decode, bare: Decode = decode): Decode {
  return (text, siblings) => {
    if (!text.trimStart().startsWith('{')) return bare(text, siblings);
    const json = objectIn(text);
    if (!json) throw unexpected(text, 'JSON');
    if (!Object.hasOwn(json, key)) return undefined;
    return decode(pythonText(json[key]) ?? 'None', siblings);
  };
}

export const ignored: Decode = () => undefined;

let lastParsed: { text: string; json: unknown } | undefined;

/** An entity's facets read the same text one after the other. */
export function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    if (lastParsed?.text !== text) lastParsed = { text, json: JSON.parse(text) };
    return isObject(lastParsed.json) ? lastParsed.json : undefined;
  } catch {
    return undefined;
  }
}
