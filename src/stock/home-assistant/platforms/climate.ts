// What heats, cools or moves air.
import type { Config } from '../config/config.ts';
import type { Facet, Features } from '../config/facet.ts';
import {
  choiceFacet,
  measuredFacet,
  numberFacet,
  powerFacet,
  type Range,
  type Stem,
  switchWords,
} from './facets.ts';
import { onOrOff, stateAt } from './states.ts';
import { asFloat, either, writeTo } from './writes.ts';

const CLIMATE_MODES = ['auto', 'off', 'cool', 'heat', 'dry', 'fan_only'];
const HEATER_MODES = ['off', 'eco', 'electric', 'gas', 'heat_pump', 'high_demand', 'performance'];

/** One `value_template` serves for all of a thermostat's states that have none. */
const at = (stem: string, name?: string): Stem => ({ stem, name, fallback: 'value_template' });

/** Without a unit it is that of its owner's Home Assistant, so the default limits are unknown too. */
function temperatureRange(config: Config, defaults: Record<'C' | 'F', [number, number]>): Range {
  const scale = config.text('temperature_unit');
  const isKnown = scale === 'C' || scale === 'F';
  const [min, max] = isKnown ? defaults[scale] : [];
  return {
    unit: isKnown ? `°${scale}` : undefined,
    min: config.number('min_temp') ?? min,
    max: config.number('max_temp') ?? max,
  };
}

function thermostat(config: Config, modes: string[], range: Range): Facet[] {
  const { on, off } = switchWords(config);
  const power = writeTo(config, ['power_command_topic', 'power_command_template'], either(on, off));
  return [
    choiceFacet(config, at('mode'), config.texts('modes') ?? modes),
    numberFacet(config, at('temperature', 'target_temperature'), range, asFloat),
    measuredFacet(config, at('current_temperature', 'current_temperature'), {
      type: 'number',
      unit: range.unit,
    }),
    { name: 'power', type: 'boolean', write: power },
  ];
}

function humidity(config: Config, defaultMin: number, defaultMax: number): Facet[] {
  const min = config.number('min_humidity') ?? defaultMin;
  const max = config.number('max_humidity') ?? defaultMax;
  return [
    numberFacet(config, at('target_humidity', 'target_humidity'), { unit: '%', min, max }),
    measuredFacet(config, at('current_humidity', 'current_humidity'), { type: 'number', unit: '%' }),
    measuredFacet(config, at('action', 'action'), { type: 'text' }),
  ];
}

export function climate(config: Config): Features {
  const range = temperatureRange(config, { C: [7, 35], F: [44.6, 95] });
  const presets = config.texts('preset_modes');
  return {
    facets: [
      ...thermostat(config, CLIMATE_MODES, range),
      numberFacet(config, at('temperature_low', 'target_low'), range, asFloat),
      numberFacet(config, at('temperature_high', 'target_high'), range, asFloat),
      ...humidity(config, 30, 99),
      choiceFacet(
        config,
        at('fan_mode', 'fan_mode'),
        config.texts('fan_modes') ?? ['auto', 'low', 'medium', 'high'],
      ),
      choiceFacet(config, at('swing_mode', 'swing_mode'), config.texts('swing_modes') ?? ['on', 'off']),
      choiceFacet(config, at('preset_mode', 'preset'), presets && [...new Set([...presets, 'none'])]),
    ],
  };
}

export function waterHeater(config: Config): Features {
  const range = temperatureRange(config, { C: [43.3, 60], F: [110, 140] });
  return { facets: thermostat(config, HEATER_MODES, range) };
}

export function humidifier(config: Config): Features {
  const mode = choiceFacet(config, { stem: 'mode', name: 'mode' }, config.texts('modes'));
  return { facets: [powerFacet(config), ...humidity(config, 0, 100), mode] };
}

function oscillation(config: Config): Facet {
  const on = config.text('payload_oscillation_on') ?? 'oscillate_on';
  const off = config.text('payload_oscillation_off') ?? 'oscillate_off';
  return {
    name: 'oscillation',
    type: 'boolean',
    state: stateAt(config, ['oscillation_state_topic', 'oscillation_value_template'], onOrOff(on, off)),
    write: writeTo(config, ['oscillation_command_topic', 'oscillation_command_template'], either(on, off)),
  };
}

export function fan(config: Config): Features {
  // In the device's own steps, of which the one below the first is off. A percentage would not read back as written.
  const speeds = {
    min: (config.number('speed_range_min') ?? 1) - 1,
    max: config.number('speed_range_max') ?? 100,
  };
  return {
    facets: [
      powerFacet(config),
      numberFacet(config, { stem: 'percentage', name: 'speed' }, speeds),
      choiceFacet(config, { stem: 'preset_mode', name: 'preset' }, config.texts('preset_modes')),
      oscillation(config),
      choiceFacet(config, { stem: 'direction', name: 'direction' }, ['forward', 'reverse']),
    ],
  };
}
