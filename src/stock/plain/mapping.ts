import { isDecimal } from '../../formats/decimal.ts';
import { isTopicFilter, isTopicName } from '../../protocol/topic-filter.ts';
import type { PropertyDescription, Value } from '../thing.ts';
import { parsePath, type JsonPath } from './json-path.ts';

export type Params = Readonly<Record<string, string>>;

const PROPERTY_PARAMS = ['topic', 'path', 'type', 'whenTrue', 'whenFalse', 'commandTopic', 'commandPayload'];
const OPERATION_PARAMS = ['commandTopic', 'commandPayload'];
const TYPES = ['number', 'boolean', 'text'] as const;
const TRUE_WORDS = /^(true|on|1)$/i;
const FALSE_WORDS = /^(false|off|0)$/i;

export interface Command {
  topic: string;
  payload: string;
}

/** How one property is read and written. */
export interface Mapping {
  description: PropertyDescription;
  filter?: string;
  path?: JsonPath;
  command?: Command;
  whenTrue?: string;
  whenFalse?: string;
}

function requireKnown(params: Params, known: string[]): void {
  const stray = Object.keys(params).find((name) => !known.includes(name));
  if (stray) throw new Error(`there is no param "${stray}", only ${known.join(', ')}`);
}

const under = (prefix: string, topic: string): string =>
  prefix ? `${prefix.replace(/\/$/, '')}/${topic}` : topic;

function commandOf(prefix: string, { commandTopic = '', commandPayload = '{value}' }: Params): Command {
  const topic = under(prefix, commandTopic);
  if (!commandTopic || !isTopicName(topic)) throw new Error('commandTopic must be a topic without wildcards');
  return { topic, payload: commandPayload };
}

/** `prefix` is the connector's target. Throws for bad params, and so does the next. */
export function operationOf(prefix: string, params: Params): Command {
  requireKnown(params, OPERATION_PARAMS);
  return commandOf(prefix, params);
}

export function mappingOf(prefix: string, id: string, params: Params): Mapping {
  requireKnown(params, PROPERTY_PARAMS);
  const { topic, path, commandTopic, whenTrue, whenFalse } = params;
  const filter = topic && under(prefix, topic);
  const type = TYPES.find((each) => each === (params.type ?? ((whenTrue ?? whenFalse) ? 'boolean' : 'text')));
  if (!type) throw new Error(`type must be one of ${TYPES.join(', ')}`);
  if (!topic && !commandTopic) throw new Error('it needs the param topic, or commandTopic');
  if (filter && !isTopicFilter(filter)) throw new Error(`"${filter}" is no topic filter`);
  const command = commandTopic ? commandOf(prefix, params) : undefined;
  return {
    description: { id, type, isWritable: command !== undefined, isWriteOnly: !filter },
    filter: filter || undefined,
    path: path ? parsePath(path) : undefined,
    command,
    whenTrue,
    whenFalse,
  };
}

/** From a payload's text, or from what its JSON has at the path. Throws if that is not of the property's type. */
export function valueOf({ description, whenTrue, whenFalse }: Mapping, found: unknown): Value {
  if (found === null) return null;
  const text = typeof found === 'string' ? found.trim() : JSON.stringify(found);
  if (description.type === 'text') return typeof found === 'number' ? found : text;
  if (text === '' || /^nan$/i.test(text)) return null;
  if (description.type === 'number' && isDecimal(text)) return text;
  if (description.type === 'boolean') {
    if (whenTrue === undefined ? TRUE_WORDS.test(text) : text === whenTrue) return true;
    if (whenFalse === undefined ? FALSE_WORDS.test(text) : text === whenFalse) return false;
  }
  throw new Error(`what the device sent is no ${description.type}`);
}

/** `{value}` is the value's text, and `{json}` the value in JSON. */
export function payloadOf(
  { payload }: Command,
  value: NonNullable<Value>,
  { whenTrue, whenFalse }: Partial<Mapping> = {},
): string {
  const sent = (value === true ? whenTrue : value === false ? whenFalse : undefined) ?? value;
  const json = typeof sent === 'string' ? JSON.stringify(sent) : String(sent);
  return payload.replace(/\{(value|json)\}/g, (_, form) => (form === 'json' ? json : String(sent)));
}
