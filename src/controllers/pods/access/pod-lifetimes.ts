import { setMaxListeners } from 'node:events';
import type { Pod } from '../../../kube/objects.ts';
import { isOver } from '../../../kube/pod-facts.ts';
import type { Informer } from '../../../kube/informer.ts';
import { RequestError, type Transfer } from '../../../kubelet/backend.ts';
import { onAbort } from '../../../kubelet/waiting.ts';

/** Ends a pod's execs and forwarded connections when the pod ends, or they would be a lasting way onto the device. */
export class PodLifetimes {
  readonly #byUid = new Map<string, AbortController>();

  constructor(pods: Informer<Pod>) {
    pods.onChange((current, previous) => {
      if (!previous || (current && !isOver(current))) return;
      this.#byUid.get(previous.metadata.uid)?.abort(new RequestError('invalid', 'the pod has ended'));
      this.#byUid.delete(previous.metadata.uid);
    });
  }

  /** The pod must be running now. */
  within<Streams, Result>(
    { metadata: { uid } }: Pod,
    transfer: Transfer<Streams, Result>,
  ): Transfer<Streams, Result> {
    const lifetime = this.#byUid.get(uid) ?? new AbortController();
    this.#byUid.set(uid, lifetime);
    setMaxListeners(0, lifetime.signal);
    return async (streams, callers) => {
      const either = new AbortController();
      const listening = [callers, lifetime.signal].map((signal) =>
        onAbort(signal, () => either.abort(signal.reason)),
      );
      try {
        either.signal.throwIfAborted();
        return await transfer(streams, either.signal);
      } finally {
        for (const stop of listening) stop();
      }
    };
  }
}
