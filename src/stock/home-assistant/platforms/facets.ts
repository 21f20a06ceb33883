// Facets that several platforms have, each under keys of its own.
import type { Config } from '../config/config.ts';
import type { Facet } from '../config/facet.ts';
import { asNumber, asWord, onOrOff, stateAt } from './states.ts';
import { either, type Encode, writeTo } from './writes.ts';

/** The keys begin with `stem`, as in `fan_mode_state_topic`. */
export interface Stem {
  stem: string;
  name?: string;
  /** The key of the template for when it has none of its own. */
  fallback?: string;
}

function facetAt(
  config: Config,
  { stem, name, fallback }: Stem,
  type: 'number' | 'text',
  encode?: Encode,
): Facet {
  const templates = [`${stem}_state_template`, `${stem}_value_template`, ...(fallback ? [fallback] : [])];
  return {
    name,
    type,
    state: stateAt(config, [`${stem}_state_topic`, ...templates], type === 'number' ? asNumber : asWord),
    write: writeTo(config, [`${stem}_command_topic`, `${stem}_command_template`], encode),
  };
}

export type Range = Pick<Facet, 'unit' | 'min' | 'max'>;

export function numberFacet(config: Config, stem: Stem, range: Range, encode?: Encode): Facet {
  return { ...facetAt(config, stem, 'number', encode), ...range };
}

export function choiceFacet(config: Config, stem: Stem, options: string[] | undefined): Facet {
  return { ...facetAt(config, stem, 'text'), options };
}

/** One that is only read, from `<stem>_topic`. */
export function measuredFacet(
  config: Config,
  { stem, name, fallback }: Stem,
  kind: Pick<Facet, 'type' | 'unit'>,
): Facet {
  const templates = [`${stem}_template`, ...(fallback ? [fallback] : [])];
  const decode = kind.type === 'number' ? asNumber : asWord;
  return { name, ...kind, state: stateAt(config, [`${stem}_topic`, ...templates], decode) };
}

export function switchWords(config: Config): { on: string; off: string } {
  return { on: config.text('payload_on') ?? 'ON', off: config.text('payload_off') ?? 'OFF' };
}

/** The main value of what is on or off. */
export function powerFacet(config: Config): Facet {
  config.require('command_topic', 'state_topic');
  const { on, off } = switchWords(config);
  const decode = onOrOff(config.text('state_on') ?? on, config.text('state_off') ?? off);
  return {
    type: 'boolean',
    state: stateAt(config, ['state_topic', 'state_value_template', 'value_template'], decode),
    write: writeTo(config, ['command_topic', 'command_template'], either(on, off)),
  };
}
