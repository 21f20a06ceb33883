import type { Config } from '../config/config.ts';
import type { Features } from '../config/facet.ts';
import { climate, fan, humidifier, waterHeater } from './climate.ts';
import { button, notify, number, scene, select, siren, switchOf, text } from './controls.ts';
import { cover, lock, valve } from './cover.ts';
import { light } from './light.ts';
import { alarm, lawnMower, vacuum } from './machines.ts';
import { binarySensor, deviceTracker, event, sensor } from './sensors.ts';
import { update } from './update.ts';

/** Throws for a config that makes no sense. */
type Platform = (config: Config) => Features;

export const PLATFORMS: ReadonlyMap<string, Platform> = new Map(
  Object.entries({
    alarm_control_panel: alarm,
    binary_sensor: binarySensor,
    button,
    climate,
    cover,
    date: text,
    datetime: text,
    device_tracker: deviceTracker,
    event,
    fan,
    humidifier,
    lawn_mower: lawnMower,
    light,
    lock,
    notify,
    number,
    scene,
    select,
    sensor,
    siren,
    switch: switchOf,
    text,
    time: text,
    update,
    vacuum,
    valve,
    water_heater: waterHeater,
  }),
);

/** They have nothing that a property could hold. */
export const LEFT_OUT: ReadonlySet<string> = new Set([
  'camera',
  'device_automation',
  'image',
  'infrared',
  'tag',
]);
