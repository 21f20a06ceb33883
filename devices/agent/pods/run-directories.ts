import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { PodStore } from '../../state/pod-store.ts';
import type { RunId } from './runtime.ts';
import type { PodRecord } from './pod-record.ts';

/** A container's log is two segments of about this size. */
export const SEGMENT_BYTES = 1024 * 1024;

/** Each run of a container has a directory in its pod's, for its log and what its runtime notes. */
export class RunDirectories {
  readonly #store: PodStore<PodRecord>;

  constructor(store: PodStore<PodRecord>) {
    this.#store = store;
  }

  ofPod(podUid: string): string {
    return this.#store.directoryOf(podUid);
  }

  of({ podUid, container, run }: RunId): string {
    if (!/^[a-z0-9-]+$/.test(container)) throw new Error('not a container name');
    return join(this.ofPod(podUid), `${container}.${run}`);
  }

  logPathOf(id: RunId): string {
    return join(this.of(id), 'log');
  }

  /** An empty one. The run before it is kept, for `kubectl logs --previous`. */
  fresh(id: RunId): string {
    for (const run of [id.run, id.run - 2, id.run - 3])
      rmSync(this.of({ ...id, run }), { recursive: true, force: true });
    mkdirSync(this.of(id), { recursive: true, mode: 0o700 });
    return this.of(id);
  }
}
