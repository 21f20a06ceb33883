// The platforms with one value that can be written, or one action.
import type { Config } from '../config/config.ts';
import type { Features, Write } from '../config/facet.ts';
import { powerFacet, switchWords } from './facets.ts';
import { asNumber, asOption, asText, inJson, mainState, onOrOff, resetBy, stateAt } from './states.ts';
import { actionOf, type Encode, mainWrite, writeTo } from './writes.ts';

export function switchOf(config: Config): Features {
  return { facets: [powerFacet(config)] };
}

export function number(config: Config): Features {
  config.require('command_topic', 'state_topic');
  const unit = config.text('unit_of_measurement') || undefined;
  const min = config.number('min') ?? 0;
  const max = config.number('max') ?? 100;
  if (min > max) throw new Error('min is above max');
  const state = mainState(config, resetBy(config.text('payload_reset'), asNumber));
  return { facets: [{ type: 'number', unit, min, max, state, write: mainWrite(config) }] };
}

export function select(config: Config): Features {
  config.require('command_topic', 'state_topic');
  config.require('options');
  const options = config.texts('options');
  const state = mainState(config, asOption(options));
  return { facets: [{ type: 'text', options, state, write: mainWrite(config) }] };
}

export function text(config: Config): Features {
  config.require('command_topic', 'state_topic');
  // A status can be read by many.
  const state = config.text('mode') === 'password' ? undefined : mainState(config, asText);
  return { facets: [{ type: 'text', state, write: mainWrite(config) }] };
}

function sirenWord(word: string): Encode {
  return () => ({ payload: JSON.stringify({ state: word }), variables: { value: word, state: word } });
}

export function byTruth(on: Write | undefined, off: Write | undefined): Write | undefined {
  return on && off && ((value, siblings) => (value ? on : off)(value, siblings));
}

export function siren(config: Config): Features {
  config.require('command_topic', 'state_topic');
  const { on, off } = switchWords(config);
  const decode = inJson('state', onOrOff(config.text('state_on') ?? on, config.text('state_off') ?? off));
  const write = byTruth(
    mainWrite(config, sirenWord(on)),
    writeTo(config, ['command_topic', 'command_off_template', 'command_template'], sirenWord(off)),
  );
  const state = stateAt(config, ['state_topic', 'state_value_template', 'value_template'], decode);
  return { facets: [{ type: 'boolean', state, write }] };
}

export function button(config: Config): Features {
  config.require('command_topic');
  const actions = actionOf(undefined, mainWrite(config), config.text('payload_press') ?? 'PRESS');
  // ESPHome gives the class to its factory reset and its safe mode too, and marks them with this icon.
  const isRestart = config.text('device_class') === 'restart' && config.text('icon') !== 'mdi:restart-alert';
  return { actions, restart: isRestart ? actions[0] : undefined };
}

export function scene(config: Config): Features {
  config.require('command_topic');
  return { actions: actionOf(undefined, mainWrite(config), config.text('payload_on') ?? 'ON') };
}

export function notify(config: Config): Features {
  config.require('command_topic');
  return { actions: actionOf(undefined, mainWrite(config)) };
}
