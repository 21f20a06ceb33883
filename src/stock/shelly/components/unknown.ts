// What shows of a component whose type we do not know.
import { isObject } from '../../json-object.ts';
import type { Json } from './json.ts';
import type { Field } from './field.ts';
import { KINDS } from './kinds.ts';

const MAX_DEPTH = 2;
const STEP = /^\w{1,40}$/;
/** Ids, clocks, revisions and memory change by themselves, or say nothing about the world. */
const NOISE = /(^|_)(id|ts|at|rev|uptime|unixtime|timestamp)$|^(ram|fs|mem)(_|$)|^(cpu|tF)$/;
const PLUMBING = /^(ble|bthome|cloud|eth|group|knx|matter|modbus|mqtt|service|ws|zigbee|\w+_ui)$/;

export function isPlumbing(type: string): boolean {
  return PLUMBING.test(type);
}

/** Shelly gives a quantity the same name in every component. */
export function unknownField(path: string, type: Field['type']): Field {
  return { type, unit: type === 'number' ? KINDS.get('pm1')?.fields.get(path)?.unit : undefined };
}

/** The paths of its plain numbers and booleans. */
export function plainPathsIn(status: Json, depth = 1): string[] {
  return Object.entries(status).flatMap(([step, value]) => {
    if (!STEP.test(step) || NOISE.test(step)) return [];
    if (typeof value === 'number' || typeof value === 'boolean') return [step];
    if (!isObject(value) || depth === MAX_DEPTH) return [];
    return plainPathsIn(value, depth + 1).map((rest) => `${step}.${rest}`);
  });
}
