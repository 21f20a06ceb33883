// A light has one of three schemas. Brightness stays on the device's own scale, so that a write reads back exactly.
import type { Config } from '../config/config.ts';
import type { Decode, Facet, Features, Write } from '../config/facet.ts';
import { basicColors, jsonColors, ofMode, templateColors } from './color.ts';
import { byTruth } from './controls.ts';
import { choiceFacet, numberFacet, powerFacet, type Range } from './facets.ts';
import { asNumber, asOption, asWord, ignored, inJson, onOrOff, stateAt } from './states.ts';
import { type Encode, writeTo } from './writes.ts';

function brightnessRange(config: Config): Range {
  return { min: 0, max: config.number('brightness_scale') ?? 255 };
}

function colorTempRange(config: Config): Range {
  return config.flag('color_temp_kelvin')
    ? { unit: 'K', min: config.number('min_kelvin') ?? 2000, max: config.number('max_kelvin') ?? 6535 }
    : { unit: 'mired', min: config.number('min_mireds') ?? 153, max: config.number('max_mireds') ?? 500 };
}

/** Such a light takes no `payload_on`: it is turned on with its last brightness, or the full one. */
function byBrightness({ write, max }: Facet): Write | undefined {
  return (
    write && ((_, siblings) => write(Number(siblings.valueNamed('brightness')) || (max as number), siblings))
  );
}

function basicLight(config: Config): Facet[] {
  const power = powerFacet(config);
  const brightness = numberFacet(config, { stem: 'brightness', name: 'brightness' }, brightnessRange(config));
  if (config.text('on_command_type') === 'brightness')
    power.write = byTruth(byBrightness(brightness) ?? power.write, power.write);
  return [
    power,
    brightness,
    numberFacet(config, { stem: 'color_temp', name: 'color_temp' }, colorTempRange(config)),
    choiceFacet(config, { stem: 'effect', name: 'effect' }, config.texts('effect_list')),
    ...basicColors(config),
  ];
}

const JSON_KEYS = {
  state: inJson('state', onOrOff('ON', 'OFF')),
  brightness: inJson('brightness', asNumber, ignored),
  color_temp: ofMode(inJson('color_temp', asNumber, ignored)),
};

const jsonPower: Encode = (value) => ({ payload: JSON.stringify({ state: value ? 'ON' : 'OFF' }) });

function jsonSetting(key: string): Encode {
  return (value) => ({ payload: JSON.stringify({ state: 'ON', [key]: value }) });
}

function jsonFacet(config: Config, name: string, decode: Decode): Pick<Facet, 'name' | 'state' | 'write'> {
  const state = stateAt(config, ['state_topic'], decode);
  return { name, state, write: writeTo(config, ['command_topic'], jsonSetting(name)) };
}

function jsonLight(config: Config): Facet[] {
  const modes = config.texts('supported_color_modes') ?? [];
  const state = stateAt(config, ['state_topic'], JSON_KEYS.state);
  const facets: Facet[] = [{ type: 'boolean', state, write: writeTo(config, ['command_topic'], jsonPower) }];
  if (config.flag('brightness') || modes.some((mode) => mode !== 'onoff'))
    facets.push({
      type: 'number',
      ...jsonFacet(config, 'brightness', JSON_KEYS.brightness),
      ...brightnessRange(config),
    });
  if (config.flag('color_temp') || modes.includes('color_temp'))
    facets.push({
      type: 'number',
      ...jsonFacet(config, 'color_temp', JSON_KEYS.color_temp),
      ...colorTempRange(config),
    });
  const options = config.texts('effect_list');
  if (config.flag('effect'))
    facets.push({
      type: 'text',
      ...jsonFacet(config, 'effect', inJson('effect', asOption(options), ignored)),
      options,
    });
  return [...facets, ...jsonColors(config, modes)];
}

const templatePower: Encode = (value) => ({ payload: '', variables: { state: value } });
const asOnOrOff = onOrOff('on', 'off');

function templateSetting(key: string): Encode {
  return (value) => ({ payload: '', variables: { state: true, [key]: value } });
}

function templateFacet(
  config: Config,
  name: string,
  decode: Decode,
): Pick<Facet, 'name' | 'state' | 'write'> {
  if (!config.has(`${name}_template`)) return {};
  const state = stateAt(config, ['state_topic', `${name}_template`], decode);
  return {
    name,
    state,
    write: writeTo(config, ['command_topic', 'command_on_template'], templateSetting(name)),
  };
}

function templateLight(config: Config): Facet[] {
  config.require('command_on_template');
  config.require('command_off_template');
  const write = byTruth(
    writeTo(config, ['command_topic', 'command_on_template'], templatePower),
    writeTo(config, ['command_topic', 'command_off_template'], templatePower),
  );
  return [
    { type: 'boolean', state: stateAt(config, ['state_topic', 'state_template'], asOnOrOff), write },
    { type: 'number', ...templateFacet(config, 'brightness', asNumber), min: 0, max: 255 },
    { type: 'number', ...templateFacet(config, 'color_temp', asNumber), ...colorTempRange(config) },
    { type: 'text', ...templateFacet(config, 'effect', asWord), options: config.texts('effect_list') },
    ...templateColors(config),
  ];
}

const SCHEMAS = new Map([
  ['basic', basicLight],
  ['default', basicLight],
  ['json', jsonLight],
  ['template', templateLight],
]);

export function light(config: Config): Features {
  config.require('command_topic');
  const facetsOf = SCHEMAS.get(config.text('schema')?.toLowerCase() ?? 'basic');
  if (!facetsOf) throw new Error('schema is not basic, json or template');
  return { facets: facetsOf(config) };
}
