// Which reply answers which command. Tasmota has no request ids, but it answers in order, under the command's name.
import { textOf, type Json } from './json.ts';

export interface Command {
  /** The last level of its topic, such as `Power2`. */
  name: string;
  /** Empty, it asks for the value. */
  payload: string;
}

export interface Reply {
  /** The last level of its topic, such as `RESULT`. */
  level: string;
  json: Json;
}

/** `Status 11` has the name `Status` and the payload `11`. */
export function commandOf(line: string): Command {
  const [name = '', ...rest] = line.split(' ');
  return { name, payload: rest.join(' ') };
}

function partsOf(name: string): { word: string; index: string } {
  const { index: at } = /\d{0,3}$/.exec(name) as RegExpExecArray;
  return { word: name.slice(0, at).toLowerCase(), index: name.slice(at) };
}

/** `Power` and `Power1` are one command, and `Power0` is all of them. */
function isSameName(command: string, key: string): boolean {
  const asked = partsOf(command);
  const given = partsOf(key);
  return asked.word === given.word && (asked.index === '0' || [asked.index || '1', ''].includes(given.index));
}

export const isStatus = ({ name }: Command): boolean => /^status$/i.test(name);

/** Whether the reply to one could pass for the other's. */
export const areAlike = (one: Command, other: Command): boolean =>
  partsOf(one.name).word === partsOf(other.name).word;

export const isWholeStatus = ({ name, payload }: Command): boolean =>
  /^status$/i.test(name) && payload === '0';

/** Whether this is the reply that ends the command. */
export function answers(command: Command, { level, json }: Reply): boolean {
  const { name, payload } = command;
  if (/^status0$/i.test(name)) return level === 'STATUS0';
  if (/^status$/i.test(name)) return level === `STATUS${isWholeStatus(command) ? 11 : payload}`;
  if (/^state$/i.test(name)) return !level.startsWith('STATUS') && 'Uptime' in json;
  return Object.keys(json).some((key) => isSameName(name, key));
}

/** `{"Command":"Unknown"}` names its command only in newer releases. */
export function mayRefuse({ name }: Command, { json }: Reply): boolean {
  if (typeof json.Command !== 'string') return false;
  const input = textOf(json.Input);
  return input === undefined || input.toLowerCase().startsWith(partsOf(name).word);
}

export function isRefusal({ json }: Reply): boolean {
  const values = Object.values(json);
  const isFailure = (value: unknown): boolean => /^(Error$|Failed\b|Invalid\b)/.test(textOf(value) ?? '');
  return typeof json.Command === 'string' || (values.length === 1 && isFailure(values[0]));
}
