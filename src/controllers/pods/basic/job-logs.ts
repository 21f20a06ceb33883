import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { LogFile } from '../../../logs/log-file.ts';
import type { LogSource } from '../../../logs/log-source.ts';
import { lossMark } from '../../../logs/loss-mark.ts';
import { MemoryLog } from '../../../logs/memory-log.ts';
import { messageOf, type Logger } from '../../../telemetry/logger.ts';
import { JobOutput } from './job-output.ts';
import { keyOfRun, type LogCopy, type RunId } from './log-copy.ts';
import { RunLog } from './run-log.ts';

const MIB = 1024 * 1024;
const JOB_LOG_LIMITS = { segmentBytes: MIB, totalBytes: 1024 * MIB };
const RUN_FILE = /^([a-z0-9-]+)\.(\d+)\./;

/** Basic devices' job logs on this gateway's disk, as `<state>/logs/v1/<pod uid>/<container>.<run>.log`. */
export class JobLogs {
  readonly #root: string;
  readonly #log: Logger;
  readonly #limits: typeof JOB_LOG_LIMITS;
  readonly #live = new Map<string, JobOutput>();
  /** Oldest first. */
  readonly #bytesByPod = new Map<string, number>();
  /** By pod UID and then by run: the sizes of the logs that were dropped to make room. */
  readonly #dropped = new Map<string, Map<string, number>>();
  #bytes = 0;

  constructor(stateDirectory: string, log: Logger, limits = JOB_LOG_LIMITS) {
    this.#root = join(stateDirectory, 'logs', 'v1');
    this.#log = log;
    this.#limits = limits;
  }

  /** Takes stock of what an earlier gateway left, and removes the logs of pods that are gone. */
  load(podExists: (uid: string) => boolean): void {
    mkdirSync(this.#root, { recursive: true, mode: 0o700 });
    const pods = readdirSync(this.#root).map((uid) => ({
      uid,
      time: statSync(join(this.#root, uid)).mtimeMs,
    }));
    for (const { uid } of pods.sort((a, b) => a.time - b.time)) {
      if (podExists(uid)) this.#recount(uid);
      else this.remove(uid);
    }
  }

  /** A run that left nothing reads as empty. */
  open(id: RunId): LogSource {
    const file = this.outputOf(id)?.log.file ?? new LogFile(`${this.#stemOf(id)}.log`);
    const dropped = this.#dropped.get(id.podUid)?.get(keyOfRun(id));
    if (!dropped || file.live || file.end > 0) return file;
    const mark = new MemoryLog(Infinity);
    mark.append(lossMark(dropped, 'when the gateway had no room for it'));
    return mark.finish();
  }

  /** As it is now; do not keep it. */
  runLog(id: RunId): RunLog {
    return this.outputOf(id)?.log ?? new RunLog(this.#stemOf(id), { ...this.#limits, live: false });
  }

  /** While this gateway follows the run. */
  outputOf(id: RunId): JobOutput | undefined {
    return this.#live.get(keyOfRun(id));
  }

  /** Those of the newest pod first. */
  *runs(): Generator<RunId> {
    for (const podUid of [...this.#bytesByPod.keys()].reverse()) yield* this.#runsOf(podUid);
  }

  /** Continues the run's log if there is one. The run before it is kept, for `kubectl logs --previous`. */
  record(id: RunId): JobOutput {
    this.outputOf(id)?.finish();
    const log = new RunLog(this.#stemOf(id), { ...this.#limits, live: true });
    let isPruned = false;
    let hasFailed = false;
    const onDisk = (step: () => void): void => {
      try {
        if (!isPruned) this.#prune(id);
        isPruned = true;
        this.#counting(id, log, step);
      } catch (error) {
        if (!hasFailed) this.#log.warn({ error: messageOf(error) }, 'job output could not be stored');
        hasFailed = true;
      }
    };
    const output = new JobOutput(id, log, { onDisk, finished: () => this.#live.delete(keyOfRun(id)) });
    this.#live.set(keyOfRun(id), output);
    return output;
  }

  /** Takes from a copy whatever it is ahead by, unless this gateway is writing that log. Throws if the disk fails. */
  adopt(copy: LogCopy): void {
    if (this.outputOf(copy.id)?.hasBegun) return;
    const log = this.runLog(copy.id);
    this.#counting(copy.id, log, () => log.adopt(copy));
  }

  remove(podUid: string): void {
    rmSync(join(this.#root, podUid), { recursive: true, force: true });
    this.#bytes -= this.#bytesByPod.get(podUid) ?? 0;
    this.#bytesByPod.delete(podUid);
    this.#dropped.delete(podUid);
  }

  #stemOf(id: RunId): string {
    return join(this.#root, keyOfRun(id));
  }

  #filesOf(podUid: string): string[] {
    const directory = join(this.#root, podUid);
    return existsSync(directory) ? readdirSync(directory) : [];
  }

  #runsOf(podUid: string): RunId[] {
    const stems = new Set(this.#filesOf(podUid).flatMap((name) => RUN_FILE.exec(name)?.[0] ?? []));
    return [...stems].map((stem) => {
      const [container = '', run] = stem.split('.');
      return { podUid, container, run: Number(run) };
    });
  }

  #prune({ podUid, container, run }: RunId): void {
    if (run < 2) return;
    for (const name of this.#filesOf(podUid)) {
      const [, itsContainer, itsRun] = RUN_FILE.exec(name) ?? [];
      if (itsContainer === container && Number(itsRun) < run - 1) rmSync(join(this.#root, podUid, name));
    }
    this.#recount(podUid);
  }

  #counting({ podUid }: RunId, log: RunLog, step: () => void): void {
    const before = log.file.bytesUsed;
    try {
      step();
    } finally {
      this.#count(podUid, log.file.bytesUsed - before);
    }
    if (this.#bytes > this.#limits.totalBytes) this.#makeRoom(podUid);
  }

  #recount(podUid: string): void {
    const size = this.#filesOf(podUid)
      .filter((name) => !name.endsWith('.json'))
      .reduce((sum, name) => sum + statSync(join(this.#root, podUid, name)).size, 0);
    this.#count(podUid, size - (this.#bytesByPod.get(podUid) ?? 0));
  }

  #count(podUid: string, bytes: number): void {
    this.#bytes += bytes;
    this.#bytesByPod.set(podUid, (this.#bytesByPod.get(podUid) ?? 0) + bytes);
  }

  /** Drops whole logs of pods that no longer write, oldest first. Their tails stay in the cluster. */
  #makeRoom(forPod: string): void {
    const inUse = new Set([forPod, ...[...this.#live.values()].map(({ id }) => id.podUid)]);
    for (const uid of this.#bytesByPod.keys()) {
      if (this.#bytes <= this.#limits.totalBytes * 0.9) return;
      if (inUse.has(uid)) continue;
      const sizes = this.#runsOf(uid).map((id) => [keyOfRun(id), this.runLog(id).bookmark.written] as const);
      this.remove(uid);
      this.#dropped.set(uid, new Map(sizes));
    }
  }
}
