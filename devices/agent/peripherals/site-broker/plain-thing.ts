import { isDeepStrictEqual } from 'node:util';
import type { Target } from '../../../../src/stock/commands.ts';
import { definePlain, removePlain } from '../../../../src/stock/plain/define.ts';
import type { PlainSpec } from '../../../../src/stock/plain/interpreter.ts';
import type { BrokerSession } from './broker-session.ts';
import type { Spec } from './site-worker.ts';

function plainSpecOf({ connector, properties, operations }: Spec): PlainSpec {
  return {
    target: connector?.target ?? '',
    properties: properties.map(({ name, params }) => ({ name, params })),
    operations: operations.map(({ operationId, params }) => ({ name: operationId, params })),
  };
}

/** The thing that a Peripheral with the method `plain` defines, and its subscriptions. */
export class PlainThing {
  #defined: { session: BrokerSession; name: string; spec: PlainSpec; target: Target } | undefined;

  /** Keeps the thing, with its values, unless its topics or its session have changed. Throws a LimitError. */
  define(session: BrokerSession, peripheral: Spec): Target {
    const { host, link } = session;
    const { name } = peripheral;
    const spec = plainSpecOf(peripheral);
    if (this.#defined?.session === session && isDeepStrictEqual(this.#defined.spec, spec))
      return this.#defined.target;
    this.remove();
    const target = { host, thing: link.listeningFor(name, () => definePlain(host, name, spec)) };
    this.#defined = { session, name, spec, target };
    return target;
  }

  remove(): void {
    if (!this.#defined) return;
    const { session, name } = this.#defined;
    this.#defined = undefined;
    removePlain(session.host, name);
    session.link.release(name);
  }
}
