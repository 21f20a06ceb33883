// What opens and closes. A position is in percent, and 100 is open.
import type { Value } from '../../thing.ts';
import type { Config } from '../config/config.ts';
import type { Action, Decode, Facet, Features, State } from '../config/facet.ts';
import { asNumber, ignored, inJson, mainState, oneOf, stateAt, stateWords } from './states.ts';
import { actionOf, type Encode, lookedUp, mainWrite, payloadOf, writeTo } from './writes.ts';

/** The device's own numbers for 0 and for 100 percent. */
interface Scale {
  closed: number;
  open: number;
}

const PERCENT = { type: 'number', unit: '%', min: 0, max: 100 } as const;
const STATES = { open: 'open', closed: 'closed', opening: 'opening', closing: 'closing', stopped: 'stopped' };

function scaleOf(config: Config, closedKey: string, openKey: string): Scale {
  const scale = { closed: config.number(closedKey) ?? 0, open: config.number(openKey) ?? 100 };
  if (scale.closed === scale.open) throw new Error(`${closedKey} and ${openKey} are the same`);
  return scale;
}

function toPercent({ closed, open }: Scale): Decode {
  return (text) => {
    const number = asNumber(text);
    if (number === null || number === undefined) return number;
    return Math.min(Math.max(Math.round(((Number(number) - closed) * 100) / (open - closed)), 0), 100);
  };
}

function fromPercent({ closed, open }: Scale, variable: string, limits: Record<string, number>): Encode {
  return (value) => ({
    payload: Math.round(closed + (Number(value) * (open - closed)) / 100),
    variables: { ...limits, [variable]: value },
  });
}

function withVariables(state: State | undefined, variables: Record<string, number>): State | undefined {
  return state?.template ? { ...state, template: { ...state.template, variables } } : state;
}

function positionFacets(config: Config): Facet[] {
  const position = scaleOf(config, 'position_closed', 'position_open');
  const tilt = scaleOf(config, 'tilt_min', 'tilt_max');
  const limits = {
    position_closed: position.closed,
    position_open: position.open,
    tilt_min: tilt.closed,
    tilt_max: tilt.open,
  };
  const positionState = stateAt(
    config,
    ['position_topic', 'position_template'],
    inJson('position', toPercent(position)),
  );
  const tiltState = stateAt(config, ['tilt_status_topic', 'tilt_status_template'], toPercent(tilt));
  return [
    {
      name: 'position',
      ...PERCENT,
      state: withVariables(positionState, limits),
      write: writeTo(
        config,
        ['set_position_topic', 'set_position_template'],
        fromPercent(position, 'position', limits),
      ),
    },
    {
      name: 'tilt',
      ...PERCENT,
      state: withVariables(tiltState, limits),
      write: writeTo(
        config,
        ['tilt_command_topic', 'tilt_command_template'],
        fromPercent(tilt, 'tilt_position', limits),
      ),
    },
  ];
}

/** One that has stopped is open or closed, if its position says which. */
function settled(decode: Decode): Decode {
  return (text, siblings) => {
    const state = decode(text, siblings);
    const position = siblings.valueNamed('position');
    if (state !== 'stopped' || typeof position !== 'number') return state;
    return position === 0 ? 'closed' : 'open';
  };
}

/** Its state can be written as far as the device has the commands. */
function stateFacet(config: Config, decode: Decode, commands: [Value, string | undefined][]): Facet {
  const payloads = new Map(commands.filter((each): each is [Value, string] => each[1] !== undefined));
  const write = payloads.size > 0 ? mainWrite(config, lookedUp(payloads)) : undefined;
  return { type: 'text', options: [...payloads.keys()].map(String), state: mainState(config, decode), write };
}

function actionsOf(config: Config, payloads: Record<string, string | undefined>): Action[] {
  const write = mainWrite(config);
  return Object.entries(payloads).flatMap(([name, payload]) =>
    payload === undefined ? [] : actionOf(name, write, payload),
  );
}

function opening(config: Config, defaultStop?: string): Features {
  const open = payloadOf(config, 'open', 'OPEN');
  const close = payloadOf(config, 'close', 'CLOSE');
  const decode = settled(inJson('state', oneOf(stateWords(config, STATES))));
  const state = stateFacet(config, decode, [
    ['open', open],
    ['closed', close],
  ]);
  const actions = actionsOf(config, { open, close, stop: payloadOf(config, 'stop', defaultStop) });
  // The position is read first, as the state may depend on it.
  return { facets: [...positionFacets(config), state], actions };
}

export function cover(config: Config): Features {
  return opening(config, 'STOP');
}

export function valve(config: Config): Features {
  if (!config.flag('reports_position')) return opening(config);
  const scale = scaleOf(config, 'position_closed', 'position_open');
  const percent = toPercent(scale);
  const words = stateWords(config, STATES).map(([word]) => word);
  const bare: Decode = (text, siblings) => (words.includes(text) ? ignored : percent)(text, siblings);
  const state = mainState(config, inJson('position', percent, bare));
  return {
    facets: [{ ...PERCENT, state, write: mainWrite(config, fromPercent(scale, 'position', {})) }],
    actions: actionsOf(config, { stop: payloadOf(config, 'stop') }),
  };
}

const LOCK_STATES = ['locked', 'unlocked', 'locking', 'unlocking', 'jammed', 'open', 'opening'];

export function lock(config: Config): Features {
  config.require('command_topic', 'state_topic');
  const defaults = Object.fromEntries(LOCK_STATES.map((state) => [state, state.toUpperCase()]));
  const decode = oneOf([...stateWords(config, defaults), [config.text('payload_reset') ?? 'None', null]]);
  // It takes a code, which we do not have.
  if (config.has('code_format')) return { facets: [{ type: 'text', state: mainState(config, decode) }] };
  const state = stateFacet(config, decode, [
    ['locked', payloadOf(config, 'lock', 'LOCK')],
    ['unlocked', payloadOf(config, 'unlock', 'UNLOCK')],
  ]);
  return { facets: [state], actions: actionsOf(config, { open: payloadOf(config, 'open') }) };
}
