import type { Value } from '../../thing.ts';
import type { Config } from '../config/config.ts';
import type { Features } from '../config/facet.ts';
import { asWord, ignored, inJson, mainState, stateAt } from './states.ts';
import { actionOf, mainWrite } from './writes.ts';

/** Zigbee2MQTT says -1 until it has asked the device. */
const asVersion = (text: string): Value | undefined => (text === '-1' ? null : asWord(text));
const asInstalled = inJson('installed_version', asVersion);
const asLatest = inJson('latest_version', asVersion, ignored);

export function update(config: Config): Features {
  const installed = mainState(config, asInstalled);
  const latest =
    stateAt(config, ['latest_version_topic', 'latest_version_template'], asVersion) ??
    (installed && { ...installed, decode: asLatest });
  const payload = config.text('payload_install');
  return {
    facets: [
      { type: 'text', state: installed },
      { name: 'latest', type: 'text', state: latest },
    ],
    install: payload === undefined ? undefined : actionOf(undefined, mainWrite(config), payload)[0],
  };
}
