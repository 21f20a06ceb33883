import { isObject } from '../json-object.ts';
import { STOCK_LIMITS } from '../limits.ts';
import type { PropertyDescription, Value } from '../thing.ts';
import { controlOf, hexOf, mayBeControl, RELAY } from './controls.ts';
import { objectOf, type Json } from './json.ts';
import { eachReading, noteUnits, SECRET, unitOf, type ChosenUnits } from './sensors.ts';

export type Readings = [id: string, value: Value][];

/** What a message holds of a device's outputs: all of them, or those that a command has touched. */
export type Extent = 'whole' | 'part';

const MAX_ID_LENGTH = 100;
const WIFI_SIGNAL: PropertyDescription = { id: 'Wifi.Signal', type: 'number', unit: 'dBm' };
/** All that older releases give. */
const WIFI_QUALITY: PropertyDescription = { id: 'Wifi.RSSI', type: 'number', unit: '%' };

const isFromState = (id: string): boolean => id.startsWith('Wifi.') || mayBeControl(id);

/** A device's properties. Tasmota describes none, so they are learnt from the messages that have their values. */
export class Properties {
  readonly byId: Map<string, PropertyDescription>;
  /** Set here when `byId` changes, and cleared by whoever has taken note. */
  hasChanged = false;
  /** A reading was left out for want of room. */
  isFull = false;
  colourDigits: number | undefined;
  readonly #units: ChosenUnits = {};

  constructor(known: readonly PropertyDescription[] = []) {
    this.byId = new Map(known.map((each) => [each.id, each]));
  }

  /** From STATE or RESULT. Relays and switches are still in the device's own words. */
  inState(json: Json, extent: Extent): Readings {
    const readings: Readings = [];
    for (const key of Object.keys(json)) {
      const value = json[key];
      if (/^Shutter\d+$/.test(key) && isObject(value))
        readings.push(...this.inSensors({ [key]: value }, 'part'));
      else if (this.#isControl(key, value, extent)) readings.push([key, this.#normalised(key, value)]);
    }
    if (extent === 'part') return readings;
    const { Signal, RSSI } = objectOf(json.Wifi);
    const [property, signal] = Signal === undefined ? [WIFI_QUALITY, RSSI] : [WIFI_SIGNAL, Signal];
    if (typeof signal === 'number' && this.#add(property)) readings.push([property.id, signal]);
    for (const id of this.#missing(readings, isFromState)) this.hasChanged = this.byId.delete(id);
    return readings;
  }

  inSensors(json: Json, extent: Extent): Readings {
    if (noteUnits(json, this.#units)) this.#renewUnits();
    const readings: Readings = [];
    eachReading(json, (id, value) => {
      if (this.#isSensor(id, value)) readings.push([id, value]);
    });
    if (extent === 'part') return readings;
    // A sensor that fails is left out of the message. Zigbee devices report only by themselves.
    const isLost = (id: string): boolean => !isFromState(id) && !id.startsWith('Zb');
    for (const id of this.#missing(readings, isLost))
      if (!Object.hasOwn(json, id.split('.', 1)[0] as string)) readings.push([id, null]);
    return readings;
  }

  #missing(readings: Readings, isExpected: (id: string) => boolean): string[] {
    const present = new Set(readings.map(([id]) => id));
    return [...this.byId.keys()].filter((id) => !present.has(id) && isExpected(id));
  }

  #isControl(key: string, value: unknown, extent: Extent): value is string | number {
    if (!mayBeControl(key) || (typeof value !== 'string' && typeof value !== 'number')) return false;
    // Blinking is no state.
    if (typeof value === 'string' && value.startsWith('Blink ')) return false;
    if (this.byId.has(key)) return true;
    const control = extent === 'whole' || RELAY.test(key) ? controlOf(key) : undefined;
    return control !== undefined && this.#add(control);
  }

  #normalised(key: string, value: string | number): Value {
    if (key !== 'Color' || typeof value !== 'string') return value;
    const colour = hexOf(value);
    this.colourDigits = colour.length;
    return colour;
  }

  #isSensor(id: string, value: Value): boolean {
    const known = this.byId.get(id);
    if (known && (known.type !== 'number' || typeof value !== 'string' || known.isWritable))
      return !isFromState(id);
    if (id.length > MAX_ID_LENGTH || SECRET.test(id) || isFromState(id)) return false;
    if (typeof value === 'boolean' || /^Switch\d+$/.test(id)) return this.#add({ id, type: 'boolean' });
    if (typeof value === 'string') return this.#add({ id, type: 'text' });
    return this.#add(controlOf(id) ?? { id, type: 'number', unit: unitOf(id, this.#units) });
  }

  #renewUnits(): void {
    for (const known of this.byId.values()) {
      const unit = known.type === 'number' && !known.isWritable ? unitOf(known.id, this.#units) : undefined;
      if (unit !== undefined && unit !== known.unit) this.#add({ ...known, unit });
    }
  }

  #add(property: PropertyDescription): boolean {
    const known = this.byId.get(property.id);
    if (known && known.type === property.type && known.unit === property.unit) return true;
    if (!known && this.byId.size >= STOCK_LIMITS.propertiesOfThing) {
      this.isFull = true;
      return false;
    }
    this.byId.set(property.id, property);
    this.hasChanged = true;
    return true;
  }
}
