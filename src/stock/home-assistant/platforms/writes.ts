// How a value becomes a command.
import { parseDecimal } from '../../../formats/decimal.ts';
import { float } from '../../jinja/json.ts';
import type { Value } from '../../thing.ts';
import type { Config } from '../config/config.ts';
import { type Action, NO_SIBLINGS, type Write } from '../config/facet.ts';

/** What is sent if there is no template, and the template's variables. Its `value` is the payload, unless given. */
export type Encode = (value: NonNullable<Value>) => {
  payload: NonNullable<Value>;
  variables?: Record<string, unknown>;
};

export const plain: Encode = (payload) => ({ payload });

/** Home Assistant gives a temperature to a template as a float. */
export const asFloat: Encode = (payload) => ({ payload, variables: { value: float(Number(payload)) } });

export function either(on: string, off: string): Encode {
  return (value) => ({ payload: value ? on : off });
}

export function lookedUp(payloads: ReadonlyMap<Value, string>): Encode {
  return (value) => ({ payload: payloads.get(value) as string });
}

function textOf(payload: NonNullable<Value>): string {
  const text = String(payload);
  return typeof payload === 'number' ? (parseDecimal(text)?.toFixed() ?? text) : text;
}

/** With the first of the templates that the config has. Undefined without the topic. */
export function writeTo(
  config: Config,
  [topicKey, ...templateKeys]: [topic: string, ...templates: string[]],
  encode: Encode = plain,
): Write | undefined {
  const topic = config.commandTopic(topicKey);
  if (topic === undefined) return undefined;
  const template = config.template(...templateKeys)?.compiled;
  return (value) => {
    const { payload, variables } = encode(value);
    return { topic, payload: template?.render({ value: payload, ...variables }).trim() ?? textOf(payload) };
  };
}

export function mainWrite(config: Config, encode?: Encode): Write | undefined {
  return writeTo(config, ['command_topic', 'command_template'], encode);
}

/** It writes `payload`, or without one the operator's data. */
export function actionOf(name: string | undefined, write: Write | undefined, payload?: string): Action[] {
  return write ? [{ name, command: (data) => write(payload ?? data, NO_SIBLINGS) }] : [];
}

/** A config says with null that the device lacks a command. */
export function payloadOf(config: Config, name: string, fallback?: string): string | undefined {
  const key = `payload_${name}`;
  return config.isNull(key) ? undefined : (config.text(key) ?? fallback);
}
