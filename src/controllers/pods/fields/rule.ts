import type { Container, Pod, Volume } from '../../../kube/objects.ts';
import type { Capability } from '../../../protocol/vocabulary.ts';
import type { EngineReport } from '../../../session/node-info.ts';

/** What runs a pod's containers: the device's engine, our agent as processes, or the gateway as commands. */
export type Runner = 'container' | 'process' | 'basic';

/** The device that a pod's fields are judged for. */
export interface Target {
  runner: Runner;
  /** The device is a lender, which builds a pod of its own from what a device is sent. */
  isLender: boolean;
  can(capability: Capability): boolean;
  /** Undefined if the device has not said. */
  os: string | undefined;
  engine: EngineReport | undefined;
  isOurRuntimeClass(name: string): boolean;
}

/** Where a field was found. */
export interface Site extends Target {
  pod: Pod;
  container?: Container;
  volume?: Volume;
}

/** What becomes of a field that does not take effect. */
export interface Verdict {
  /**
   * With `ignored` the pod runs, and names the field; `unenforced` is the same for a limit, which the device names
   * too. With `refused` it stays Pending unless the EdgeDevice waives the field, and with `impossible` whatever that says.
   */
  effect: 'ignored' | 'unenforced' | 'refused' | 'impossible';
  /** Follows the field's name, to say which of its values is meant. */
  detail?: string;
  /** Why a limit is not enforced. */
  cause?: string;
  fix?: string;
}

/** Has no verdict for a value that takes effect, or that holds already. */
export type Rule<Value = never> = (value: Value, site: Site) => Verdict | false | undefined;

export interface Field extends Record<Runner, Rule> {
  /** What is lost on the way to a lender. The lender then judges the rest as a pod of its own. */
  guest?: Rule;
  /** Of the object, or of each in the list. Without this and `entry`, the rules judge the whole value. */
  fields?: Fields;
  /** For a map: the field that a key stands for. */
  entry?: (key: string) => Field;
  /** Its fields are alternatives, so without one that we do not know there would be nothing left. */
  isUnion?: boolean;
}

export type Fields = Record<string, Field>;

/** A value that asks for nothing, such as false or an empty list, is not set. */
function isSet(value: unknown): boolean {
  return typeof value === 'object' ? Object.keys(value ?? {}).length > 0 : value !== false && value !== '';
}

export function ifSet(verdict: Verdict): Rule<unknown> {
  return (value) => isSet(value) && verdict;
}

export const honour: Rule<unknown> = () => undefined;
export const ignore = ifSet({ effect: 'ignored' });
export const refuse = ifSet({ effect: 'refused' });
export const cannot = ifSet({ effect: 'impossible' });

export function by(container: Rule, process: Rule, basic: Rule): Field {
  return { container, process, basic };
}

export function everywhere(rule: Rule): Field {
  return by(rule, rule, rule);
}

export const HONOURED = everywhere(honour);
/** The API server, the scheduler or a controller acts on it, so nothing in it is a device's to honour. */
export const OF_THE_CLUSTER = everywhere(honour);

/** The same field under each of these names. */
export function alike(field: Field, ...names: string[]): Fields {
  return Object.fromEntries(names.map((name) => [name, field]));
}

export function object(fields: Fields, field: Field = HONOURED): Field {
  return { ...field, fields };
}

export function union(fields: Fields, field: Field = HONOURED): Field {
  return { ...field, fields, isUnion: true };
}

/** An object whose fields all go as it goes. */
export function plain(...names: string[]): Field {
  return object(alike(HONOURED, ...names));
}

/** For what a process gets from the agent's launcher. */
export const needsConfinement: Rule<unknown> = (value, site) =>
  isSet(value) && !site.can('confinement') && { effect: 'refused', fix: "upgrade the device's agent" };
