import type { KubeClient } from '../../../kube/client.ts';
import { CONFLICT, FORBIDDEN, hasStatus, ignoring, NOT_FOUND } from '../../../kube/errors.ts';
import type { Pod } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { TokenBucket } from '../../../protocol/token-bucket.ts';
import { JOB_LOG_TYPE, type JobLogSpec } from '../../../resources/job-log.ts';
import { messageOf, type Logger } from '../../../telemetry/logger.ts';
import type { JobOutput } from './job-output.ts';
import { keyOfRun, packParcel, unpackParcel, type LogCopy, type RunId } from './log-copy.ts';

export const TAIL_WRITES = {
  /** A job that ends sooner costs one write. */
  delayMs: 200,
  ofRun: { burst: 5, perSecond: 0.1 },
  /** For running jobs. Each job's last write goes beyond this. */
  inAll: { burst: 100, perSecond: 20 },
};
const MAX_FAILURES = 30;
const WARN_INTERVAL_MS = 60_000;

/** Two names serve a container, as only its last two runs can be read. */
function nameOf(
  { metadata: { namespace } }: Pod,
  { podUid, container, run }: RunId,
): { namespace: string; name: string } {
  return { namespace, name: `${podUid}.${container}.${run % 2}` };
}

export interface TailWriter {
  /** Stores the tail now, if the cluster lacks some of it. Never rejects: a failed write is tried again later. */
  flush(): Promise<void>;
  /** The tail of a run that is over is still stored: nobody else will. */
  stop(): void;
}

/** The last 4 KiB of each run, in a JobLog that its pod owns. They are what a crash leaves. */
export class StoredTails {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #writes = new TokenBucket(TAIL_WRITES.inAll);
  #warnedAt = -Infinity;

  constructor(client: KubeClient, log: Logger) {
    this.#client = client;
    this.#log = log;
  }

  /** Rejects if the API server does not answer. */
  async read(pod: Pod, id: RunId): Promise<LogCopy | undefined> {
    const stored = await ignoring(
      [NOT_FOUND, FORBIDDEN],
      this.#client.get<{ spec: JobLogSpec }>(pathOf('joblogs', nameOf(pod, id))),
    );
    const copies = stored ? await unpackParcel(Buffer.from(stored.spec.data, 'base64')).catch(() => []) : [];
    return copies.find((copy) => keyOfRun(copy.id) === keyOfRun(id));
  }

  /** Keeps the stored tail close behind the output. */
  follow(pod: Pod, output: JobOutput): TailWriter {
    const writes = new TokenBucket(TAIL_WRITES.ofRun);
    let timer: NodeJS.Timeout | undefined;
    let writing = Promise.resolve();
    let isStopped = false;
    let failures = 0;
    const schedule = (): void => {
      if (timer ?? isStopped) return;
      const delayMs = Math.max(TAIL_WRITES.delayMs, writes.spend(), this.#writes.spend());
      timer = setTimeout(() => void flush(), delayMs).unref();
    };
    const write = async (): Promise<void> => {
      const { written, saved } = output.log.bookmark;
      if (isStopped || written === saved) return;
      await this.#write(pod, output.tailCopy, saved > 0 || output.id.run > 1);
      failures = 0;
      output.note({ saved: written });
    };
    const flush = (): Promise<void> => {
      clearTimeout(timer);
      timer = undefined;
      return (writing = writing.then(write).catch((error: unknown) => {
        this.#warn(error);
        if (!hasStatus(error, FORBIDDEN, NOT_FOUND) && ++failures < MAX_FAILURES) schedule();
      }));
    };
    output.onWrite = schedule;
    return {
      flush,
      stop() {
        isStopped ||= !output.log.bookmark.isFinal;
      },
    };
  }

  async #write(pod: Pod, copy: LogCopy, isLikelyThere: boolean): Promise<void> {
    const { namespace, name } = nameOf(pod, copy.id);
    const spec = { data: (await packParcel([copy])).toString('base64') };
    const owner = { apiVersion: 'v1', kind: 'Pod', name: pod.metadata.name, uid: pod.metadata.uid };
    const object = { ...JOB_LOG_TYPE, metadata: { name, ownerReferences: [owner] }, spec };
    const create = (): Promise<object> => this.#client.create(pathOf('joblogs', { namespace }), object);
    const patch = (): Promise<object> =>
      this.#client.patch(pathOf('joblogs', { namespace, name }), 'merge', { spec });
    const [first, otherwise] = isLikelyThere ? [patch, create] : [create, patch];
    if (!(await ignoring([NOT_FOUND, CONFLICT], first()))) await otherwise();
  }

  #warn(error: unknown): void {
    if (performance.now() < this.#warnedAt + WARN_INTERVAL_MS) return;
    this.#warnedAt = performance.now();
    this.#log.warn({ error: messageOf(error) }, "a job's last output could not be stored in the cluster");
  }
}
