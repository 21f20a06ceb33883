import { Indexer } from './indexer.ts';
import type { Pod } from './objects.ts';
import type { Informer } from './informer.ts';

/** An informer's pods, by UID and by node. */
export class PodIndex {
  readonly #byUid = new Map<string, Pod>();
  readonly #byNode = new Indexer<string>();

  constructor(pods: Informer<Pod>) {
    pods.onChange((current, previous) => {
      if (current) {
        this.#byUid.set(current.metadata.uid, current);
        this.#byNode.add(current.spec.nodeName, current.metadata.uid);
      } else if (previous) {
        this.#byUid.delete(previous.metadata.uid);
        this.#byNode.delete(previous.spec.nodeName, previous.metadata.uid);
      }
    });
  }

  get(uid: string): Pod | undefined {
    return this.#byUid.get(uid);
  }

  on(nodeName: string): Pod[] {
    return [...this.#byNode.get(nodeName)].flatMap((uid) => this.#byUid.get(uid) ?? []);
  }
}
