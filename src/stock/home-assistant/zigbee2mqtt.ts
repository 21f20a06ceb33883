// Zigbee2MQTT's requests, which some of its entities have as their commands. Unlike other commands they are answered.
import { printable } from '../../protocol/text.ts';
import { Refused } from '../errors.ts';
import { pythonText } from './config/config.ts';
import type { Command } from './config/facet.ts';
import type { Payload } from './config/payload.ts';
import { objectIn } from './platforms/states.ts';
import type { Reader } from './router.ts';

const REQUEST = /bridge\/request\/(.*)/is;
const LOG_LEVEL = /^\{"options":\{"advanced":\{"log_level":"\w+"\}\}\}$/;
const ALLOWED = new Set(['restart', 'permit_join', 'device/ota_update/update']);

/** Other requests load code or change its settings, and on a shared broker any device could write a config for them. */
export function isAllowedRequest({ topic, payload }: Command): boolean {
  const request = REQUEST.exec(topic)?.[1];
  if (request === undefined) return true;
  if (request === 'options') return LOG_LEVEL.test(payload.replace(/\s/g, ''));
  // An update may name a file to install.
  const keys = Object.keys(objectIn(payload) ?? {});
  return ALLOWED.has(request) && keys.every((key) => ['id', 'time', 'device', 'value'].includes(key));
}

/** With the id that its response will carry, if it is a request. */
export function withTransaction(command: Command, transaction: string): Command {
  const json = command.payload === '' ? {} : objectIn(command.payload);
  if (!json || !REQUEST.test(command.topic)) return command;
  return { topic: command.topic, payload: JSON.stringify({ ...json, transaction }) };
}

/** The response to one request. */
export class Response implements Reader {
  readonly topic: string;
  /** When it said `ok`, by the space's clock. */
  acceptedAt = 0;
  readonly #transaction: unknown;
  #error: string | undefined;

  /** Undefined for a command that is no request. */
  static to({ topic }: Command, transaction: unknown): Response | undefined {
    return REQUEST.test(topic)
      ? new Response(topic.replace('bridge/request/', 'bridge/response/'), transaction)
      : undefined;
  }

  private constructor(topic: string, transaction: unknown) {
    this.topic = topic;
    this.#transaction = transaction;
  }

  read({ text, at }: Payload): void {
    const json = objectIn(text);
    if (!json || at === 0 || json.transaction !== this.#transaction) return;
    if (json.status === 'ok') this.acceptedAt = at;
    else this.#error = printable(pythonText(json.error) ?? 'it gives no reason', 300);
  }

  throwIfRefused(): void {
    if (this.#error !== undefined) throw new Refused(`Zigbee2MQTT has refused: ${this.#error}`);
  }
}
