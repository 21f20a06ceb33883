import type { StockHost } from '../host.ts';
import type { KnownThing } from '../known-thing.ts';
import { plain, type PlainInterpreter, type PlainSpec } from './interpreter.ts';

/** Gives a new thing each time, whose properties and operations keep the operator's names. Throws a LimitError. */
export function definePlain(
  host: StockHost,
  id: string,
  spec: PlainSpec,
  earlier = host.unclaimed.values(),
): KnownThing {
  (host.use(plain) as PlainInterpreter).define(id, spec, earlier);
  return host.things.get(plain.name, id) as KnownThing;
}

export function removePlain(host: StockHost, id: string): void {
  (host.interpreters.get(plain.name) as PlainInterpreter | undefined)?.remove(id);
}
