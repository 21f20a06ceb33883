import * as z from 'zod';
import type { Pod } from '../../../kube/objects.ts';
import { storedStatuses } from '../../../kube/pod-facts.ts';
import { WorkQueue } from '../../../kube/work-queue.ts';
import { RequestError } from '../../../kubelet/backend.ts';
import type { ReplicaClient } from '../../../kubelet/replica-client.ts';
import type { Cluster } from '../../cluster.ts';
import { messageOf, type Logger } from '../../../telemetry/logger.ts';
import type { PodIndex } from '../../../kube/pod-index.ts';
import type { JobLogs } from './job-logs.ts';
import {
  bookmarkAt,
  bookmarkSchema,
  hasMoreOutput,
  keyOfRun,
  packParcel,
  runIdSchema,
  unpackParcel,
  type Bookmark,
  type LogCopy,
  type RunId,
} from './log-copy.ts';
import { TAIL_BYTES } from './log-tail.ts';
import { ParkedLogs } from './parked-logs.ts';
import { StoredTails } from './stored-tails.ts';
import { outputInStatus } from './termination-message.ts';
import { unlessAborted } from '../../../protocol/unless-aborted.ts';

/** Before compression. */
const PARCEL_BYTES = 4 * 1024 * 1024;
/** What a copy takes besides its log. */
const COPY_BYTES = 512;
const ASK = 'job-log';
const GIVE = 'job-logs';
const TAKEN = 'taken';

const questionSchema = z.object({ id: runIdSchema, bookmark: bookmarkSchema });

export interface LogKeeperOptions {
  cluster: Cluster;
  /** The gateway's own. */
  namespace: string;
  index: PodIndex;
  logs: JobLogs;
  replicaClient: ReplicaClient;
  log: Logger;
}

function isComplete({ isFinal, mendedAt }: Bookmark): boolean {
  return isFinal === true && mendedAt === 0;
}

/**
 * Keeps basic devices' job logs through the end of a gateway and its disk. One that stops gives them to another
 * replica, or parks them in the cluster. One that needs a log gathers it from there, and failing that from its tail.
 */
export class LogKeeper {
  readonly logs: JobLogs;
  readonly tails: StoredTails;
  readonly #options: LogKeeperOptions;
  readonly #parked: ParkedLogs;
  readonly #queue: WorkQueue;
  readonly #gathering = new Map<string, Promise<void>>();
  /** The bookmark of each run as it was passed on. */
  readonly #passed = new Map<string, string>();
  #collecting: Promise<void> | undefined;
  #passing = Promise.resolve();
  readonly #stopping = new AbortController();

  constructor(options: LogKeeperOptions) {
    const { cluster, namespace, logs, log } = options;
    this.#options = options;
    this.logs = logs;
    this.tails = new StoredTails(cluster.client, log);
    this.#parked = new ParkedLogs(cluster.client, namespace);
    this.#queue = new WorkQueue({
      name: 'parked-logs',
      concurrency: 1,
      log,
      // An API server that is frozen must not hold up the stop.
      reconcile: () =>
        unlessAborted(this.#collect(), this.#stopping.signal).catch((error: unknown) => {
          if (!this.#stopping.signal.aborted) throw error;
        }),
    });
    // We may have started, unseen, while the last one was stopping.
    cluster.replicas.onChange(() => this.#queue.add('all'));
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  /** Brings our copy of the run's log up to the best that there is. Rejects if the API server was needed and is away. */
  gather(pod: Pod, id: RunId): Promise<void> {
    const key = keyOfRun(id);
    const gathering =
      this.#gathering.get(key) ?? this.#gather(pod, id).finally(() => this.#gathering.delete(key));
    this.#gathering.set(key, gathering);
    return gathering;
  }

  /** From now on this gateway takes no logs from others. */
  beginStopping(): void {
    this.#stopping.abort();
  }

  /** Puts all that has changed since the last call where the next gateway will find it. Never rejects. */
  passOn(): Promise<void> {
    // One that failed to start has nothing new.
    if (!this.#stopping.signal.aborted) return Promise.resolve();
    return (this.#passing = this.#passing
      .then(() => this.#passOn())
      .catch((error: unknown) =>
        this.#options.log.warn(
          { error: messageOf(error) },
          'of some job logs only the last 4 KiB will remain',
        ),
      ));
  }

  /** For another replica. */
  async answer(verb: string, body: Buffer): Promise<Buffer> {
    if (verb === ASK)
      return packParcel([await this.#copyFor(questionSchema.parse(JSON.parse(String(body))))]);
    if (verb !== GIVE) throw new RequestError('not-found', 'no such endpoint');
    const copies = await this.#unpackWanted(body);
    if (this.#stopping.signal.aborted) throw new RequestError('unavailable', 'this replica is stopping too');
    for (const copy of copies) this.logs.adopt(copy);
    return Buffer.from(TAKEN);
  }

  async #gather(pod: Pod, id: RunId): Promise<void> {
    const own = (): Bookmark => this.logs.runLog(id).bookmark;
    if (this.logs.outputOf(id)?.hasBegun || isComplete(own())) return;
    await this.#collect().catch(() => {});
    // One by one, since a log that is being passed on goes from those that are leaving to the rest.
    for (const replica of [...this.#options.replicaClient.leaving, ...this.#options.replicaClient.staying]) {
      if (isComplete(own())) return;
      const question = Buffer.from(JSON.stringify({ id, bookmark: own() }));
      const answer = this.#options.replicaClient.post(replica, ASK, question).then(unpackParcel);
      for (const copy of await answer.catch(() => [])) this.#adopt({ ...copy, id });
    }
    if (own().isFinal) return;
    const tail = (await this.tails.read(pod, id)) ?? copyFromStatus(pod, id);
    if (tail) this.#adopt(tail);
  }

  #adopt(copy: LogCopy): void {
    try {
      if (this.#options.index.get(copy.id.podUid)) this.logs.adopt(copy);
    } catch (error) {
      this.#options.log.warn({ error: messageOf(error) }, 'job output could not be stored');
    }
  }

  async #copyFor({ id, bookmark }: z.infer<typeof questionSchema>): Promise<LogCopy> {
    // Through a broker we both hear the job, until we learn that its device is the asker's.
    if (this.logs.outputOf(id)) await this.#options.cluster.devices.catchUp();
    const log = this.logs.runLog(id);
    return {
      id,
      bookmark: log.bookmark,
      files: hasMoreOutput(log.bookmark, bookmark) ? log.files() : undefined,
    };
  }

  #collect(): Promise<void> {
    if (this.#stopping.signal.aborted) return Promise.resolve();
    return (this.#collecting ??= this.#parked
      .collect(async (parcel) => {
        const copies = await this.#unpackWanted(parcel);
        if (this.#stopping.signal.aborted) throw new Error('the gateway is stopping');
        for (const copy of copies) this.#adopt(copy);
      })
      .finally(() => (this.#collecting = undefined)));
  }

  /** The logs of pods that are gone would never be removed. */
  async #unpackWanted(parcel: Buffer): Promise<LogCopy[]> {
    const { index, cluster } = this.#options;
    const copies = await unpackParcel(parcel);
    if (copies.some(({ id }) => !index.get(id.podUid))) await cluster.pods.catchUp();
    return copies.filter(({ id }) => index.get(id.podUid));
  }

  async #passOn(): Promise<void> {
    let copies: LogCopy[] = [];
    let bytes = 0;
    for (const id of this.logs.runs()) {
      const log = this.logs.runLog(id);
      if (this.#passed.get(keyOfRun(id)) === JSON.stringify(log.bookmark)) continue;
      copies.push({ id, bookmark: log.bookmark, files: log.files() });
      bytes += log.file.bytesUsed + COPY_BYTES;
      if (bytes < PARCEL_BYTES) continue;
      await this.#send(copies);
      copies = [];
      bytes = 0;
    }
    if (copies.length > 0) await this.#send(copies);
  }

  async #send(copies: LogCopy[]): Promise<void> {
    if (!(await this.#give(copies))) {
      const lacking = copies.filter(({ bookmark }) => !isWholeInCluster(bookmark));
      if (lacking.length > 0) await this.#parked.park(await packParcel(lacking));
    }
    for (const { id, bookmark } of copies) this.#passed.set(keyOfRun(id), JSON.stringify(bookmark));
  }

  /** Returns whether another replica has taken them. */
  async #give(copies: LogCopy[]): Promise<boolean> {
    const { replicaClient } = this.#options;
    let parcel: Buffer | undefined;
    for (const replica of replicaClient.staying) {
      parcel ??= await packParcel(copies);
      if ((await replicaClient.post(replica, GIVE, parcel).then(String, () => '')) === TAKEN) return true;
    }
    return false;
  }
}

function isWholeInCluster({ isFinal, written, saved }: Bookmark): boolean {
  return isFinal === true && saved === written && written <= TAIL_BYTES;
}

function copyFromStatus(pod: Pod, id: RunId): LogCopy | undefined {
  const status = storedStatuses(pod).find(({ name }) => name === id.container);
  const ending = status?.restartCount === id.run ? status.state?.terminated : undefined;
  const output = Buffer.from(ending ? outputInStatus(pod, ending) : '');
  if (output.length === 0) return undefined;
  const bookmark = { ...bookmarkAt(output.length), saved: output.length, isFinal: true };
  return {
    id,
    bookmark,
    tail: [[Date.parse(ending?.finishedAt ?? '') || Date.now(), output.toString('base64')]],
  };
}
