import { createHash } from 'node:crypto';
import { encodeBody, wire } from '../../../../src/protocol/envelope.ts';
import { MAX_DISCOVERED, MAX_THINGS_BYTES } from '../../../../src/protocol/vocabulary.ts';
import type { KnownThing } from '../../../../src/stock/known-thing.ts';
import { keyOf, type ThingAddress } from './thing-address.ts';
import { thingIds } from './thing-ids.ts';
import { operationsOf } from './thing-operations.ts';

const DIGEST_BYTES = 12;

export interface Found extends ThingAddress {
  thing: KnownThing;
}

/** All things at one time, encoded, by their ids. */
interface Edition {
  digest: Buffer;
  things: Map<string, Buffer>;
}

function encoded(id: string, { broker, thing }: Found): Buffer {
  return Buffer.from(
    encodeBody(wire.Thing, {
      id,
      connector: { method: thing.dialect, target: thing.id, params: { broker } },
      description: thing.title,
      properties: thing.listedProperties,
      operations: operationsOf(thing),
    }),
  );
}

/** The descriptions of the things on all brokers, of which a gateway is sent only those that it lacks. */
export class ThingCatalogue {
  #latest: Edition | undefined;
  /** What the gateway last said that it has, and what it was last sent, which may not have arrived. */
  #told: Edition[] = [];
  /** The key of the thing that each id was last given to, whose Peripheral may still be on its way. */
  #given = new Map<string, string>();

  /** Undefined before the first `revise`. */
  get digest(): Buffer | undefined {
    return this.#latest?.digest;
  }

  hasGiven(id: string, key: string): boolean {
    return this.#given.get(id) === key;
  }

  /** `holders` is as for `thingIds`. Returns the things that there was no room for. */
  revise(found: Found[], holders: ReadonlyMap<string, string>): Found[] {
    const named = [...thingIds(found, new Map([...this.#given, ...holders]))].sort(([a], [b]) =>
      a < b ? -1 : 1,
    );
    const things = new Map<string, Buffer>();
    const hash = createHash('sha256');
    const leftOut: Found[] = [];
    let room = MAX_THINGS_BYTES;
    for (const [id, each] of named) {
      const fresh = encoded(id, each);
      const known = this.#latest?.things.get(id);
      if (things.size >= MAX_DISCOVERED || fresh.length > room) leftOut.push(each);
      else {
        things.set(id, known?.equals(fresh) ? known : fresh);
        hash.update(fresh);
        room -= fresh.length;
      }
    }
    this.#given = new Map(named.map(([id, each]) => [id, keyOf(each)]));
    this.#latest = { digest: hash.digest().subarray(0, DIGEST_BYTES), things };
    return leftOut;
  }

  changesSince(digest: Uint8Array): wire.ThingChanges.$Properties {
    const latest = this.#latest;
    if (!latest) return { isWhole: true };
    const base = [latest, ...this.#told].find((each) => each.digest.equals(digest));
    this.#told = base ? [base, latest] : [latest];
    return {
      isWhole: !base,
      described: [...latest.things].flatMap(([id, bytes]) =>
        base?.things.get(id)?.equals(bytes) ? [] : wire.Thing.decode(bytes),
      ),
      removed: [...(base?.things.keys() ?? [])].filter((id) => !latest.things.has(id)),
    };
  }

  /** The gateway has been given the digest, and may have these things from before the agent's start. */
  listed(): void {
    if (this.#latest && this.#told.length === 0) this.#told = [this.#latest];
  }
}
