import { randomBytes } from 'node:crypto';
import { printable } from '../../protocol/text.ts';
import { Refused } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import type { Request } from './components/field.ts';
import type { Device } from './device.ts';
import { numberAt, parseObject, textAt, type Json } from './components/json.ts';

/** Of any session, here or on another host. */
const REPLY_TOPIC = /^motelet-[0-9a-f]{12}\/rpc$/;

export class RpcError extends Refused {
  readonly code: number | undefined;

  constructor(method: string, error: unknown) {
    const code = numberAt(error, 'code');
    const text = code === 401 ? 'the device asks for its own password' : textAt(error, 'message');
    super(`${method} failed: ${printable(text ?? 'no reason is given', 128)} (error ${code ?? 'unknown'})`);
    this.code = code;
  }
}

/** A request, with what is done with its result before any later message is read. */
export interface Call extends Request {
  take?(result: unknown): void;
}

export interface Pending {
  readonly payload: string;
  /** Undefined until the reply has come. Throws an RpcError if that is one. */
  outcome(): { result: unknown } | undefined;
  /** Stops listening for the reply. */
  end(): void;
}

/** Pairs replies with requests. */
export class Rpc {
  /** The reply goes to `<src>/rpc`. As no other session or host has this name, ids can simply count. */
  readonly #src = `motelet-${randomBytes(6).toString('hex')}`;
  readonly #topic = `${this.#src}/rpc`;
  readonly #waiting = new Map<unknown, (frame: Json) => void>();
  #lastId = 0;

  constructor(context: InterpreterContext) {
    context.listen(this.#topic);
  }

  /** Returns whether it is the topic of replies. */
  receive(topic: string, payload: Buffer): boolean {
    if (topic !== this.#topic) return REPLY_TOPIC.test(topic);
    const frame = parseObject(payload);
    if (!frame) throw new Error('a reply is no JSON object');
    this.#waiting.get(frame.id)?.(frame);
    return true;
  }

  begin(device: Device, call: Call): Pending {
    const { method, params } = call;
    const id = ++this.#lastId;
    let reply: Json | undefined;
    this.#waiting.set(id, (frame) => {
      if (!device.identify(textAt(frame, 'src'))) return;
      this.#waiting.delete(id);
      reply = frame;
      if (!frame.error) call.take?.(frame.result);
    });
    return {
      payload: JSON.stringify({ id, src: this.#src, method, params }),
      outcome() {
        if (reply?.error) throw new RpcError(method, reply.error);
        return reply && { result: reply.result ?? null };
      },
      end: () => void this.#waiting.delete(id),
    };
  }
}
