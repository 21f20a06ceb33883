// The platforms whose state is a word, and whose commands are other words.
import type { Config } from '../config/config.ts';
import type { Features } from '../config/facet.ts';
import { asWord, inJson, mainState, stateAt } from './states.ts';
import { actionOf, type Encode, mainWrite, writeTo } from './writes.ts';

const ARMINGS = ['home', 'away', 'night', 'vacation', 'custom_bypass'];

function alarmAction(payloads: Map<string, string>): Encode {
  return (state) => {
    const action = payloads.get(String(state)) as string;
    return { payload: action, variables: { action, code: null } };
  };
}

export function alarm(config: Config): Features {
  config.require('state_topic');
  const state = mainState(config, asWord);
  // It takes a code, which Home Assistant would ask its user for.
  if (config.has('code')) return { facets: [{ type: 'text', state }] };
  const features = config.texts('supported_features');
  const payloads = new Map([['disarmed', config.text('payload_disarm') ?? 'DISARM']]);
  for (const how of ARMINGS)
    if (features?.includes(`arm_${how}`) ?? true)
      payloads.set(`armed_${how}`, config.text(`payload_arm_${how}`) ?? `ARM_${how.toUpperCase()}`);
  const write = mainWrite(config, alarmAction(payloads));
  return { facets: [{ type: 'text', options: [...payloads.keys()], state, write }] };
}

/** By the feature that allows each. */
const VACUUM_COMMANDS = Object.entries({
  start: 'start',
  stop: 'stop',
  pause: 'pause',
  return_home: 'return_to_base',
  locate: 'locate',
  clean_spot: 'clean_spot',
});

export function vacuum(config: Config): Features {
  const features = config.texts('supported_features') ?? ['start', 'stop', 'return_home', 'clean_spot'];
  const write = writeTo(config, ['command_topic']);
  const actions = VACUUM_COMMANDS.filter(([feature]) => features.includes(feature)).flatMap(([, name]) =>
    actionOf(name, write, config.text(`payload_${name}`) ?? name),
  );
  return {
    facets: [{ type: 'text', state: stateAt(config, ['state_topic'], inJson('state', asWord)) }],
    actions,
  };
}

export function lawnMower(config: Config): Features {
  const state = stateAt(config, ['activity_state_topic', 'activity_value_template'], asWord);
  const actions = ['start_mowing', 'pause', 'dock'].flatMap((name) =>
    actionOf(name, writeTo(config, [`${name}_command_topic`, `${name}_command_template`]), name),
  );
  return { facets: [{ type: 'text', state }], actions };
}
