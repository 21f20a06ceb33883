import { mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { LogFile } from '../../logs/log-file.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';

const MIB = 1024 * 1024;
const JOB_LOG_LIMITS = { segmentBytes: MIB, totalBytes: 1024 * MIB };

export interface RunId {
  podUid: string;
  container: string;
  /** The container's restart count. */
  run: number;
}

/** Where one run's output goes. A full disk loses output, and never fails the job. */
export interface JobOutput {
  write(bytes: Uint8Array): void;
  finish(): void;
}

/** Basic devices' job logs, as `<state>/logs/v1/<pod uid>/<container>.<run>.log`. */
export class JobLogs {
  readonly #root: string;
  readonly #log: Logger;
  readonly #limits: typeof JOB_LOG_LIMITS;
  readonly #live = new Map<string, LogFile>();
  /** Oldest first. */
  readonly #bytesByPod = new Map<string, number>();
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
  open(id: RunId): LogFile {
    return this.#live.get(this.#pathOf(id)) ?? new LogFile(this.#pathOf(id));
  }

  /** Continues the run's log if there is one. The run before it is kept, for `kubectl logs --previous`. */
  record(id: RunId): JobOutput {
    const path = this.#pathOf(id);
    const file =
      this.#live.get(path) ?? new LogFile(path, { segmentBytes: this.#limits.segmentBytes, live: true });
    this.#live.set(path, file);
    let isPrepared = false;
    let hasFailed = false;
    const append = (bytes: Uint8Array): void => {
      if (!isPrepared) this.#prepare(id);
      isPrepared = true;
      const before = file.bytesUsed;
      file.append(bytes);
      this.#count(id.podUid, file.bytesUsed - before);
      if (this.#bytes > this.#limits.totalBytes) this.#makeRoom();
    };
    return {
      write: (bytes) => {
        try {
          if (file.live) append(bytes);
        } catch (error) {
          if (!hasFailed) this.#log.warn({ error: messageOf(error) }, 'job output could not be stored');
          hasFailed = true;
        }
      },
      finish: () => {
        this.#live.delete(path);
        file.finish();
      },
    };
  }

  remove(podUid: string): void {
    rmSync(join(this.#root, podUid), { recursive: true, force: true });
    this.#bytes -= this.#bytesByPod.get(podUid) ?? 0;
    this.#bytesByPod.delete(podUid);
  }

  #pathOf({ podUid, container, run }: RunId): string {
    return join(this.#root, podUid, `${container}.${run}.log`);
  }

  #prepare(id: RunId): void {
    mkdirSync(join(this.#root, id.podUid), { recursive: true, mode: 0o700 });
    if (id.run < 2) return;
    const kept = [id.run, id.run - 1].map((run) => `${id.container}.${run}.log`);
    for (const name of readdirSync(join(this.#root, id.podUid))) {
      const isStale = name.startsWith(`${id.container}.`) && !kept.some((start) => name.startsWith(start));
      if (isStale) rmSync(join(this.#root, id.podUid, name));
    }
    this.#recount(id.podUid);
  }

  #recount(podUid: string): void {
    const directory = join(this.#root, podUid);
    const size = readdirSync(directory).reduce((sum, name) => sum + statSync(join(directory, name)).size, 0);
    this.#count(podUid, size - (this.#bytesByPod.get(podUid) ?? 0));
  }

  #count(podUid: string, bytes: number): void {
    this.#bytes += bytes;
    this.#bytesByPod.set(podUid, (this.#bytesByPod.get(podUid) ?? 0) + bytes);
  }

  /** Drops whole logs of pods that no longer write, oldest first. */
  #makeRoom(): void {
    const writing = new Set([...this.#live.keys()].map((path) => join(path, '..')));
    for (const uid of this.#bytesByPod.keys()) {
      if (this.#bytes <= this.#limits.totalBytes * 0.9) return;
      if (!writing.has(join(this.#root, uid))) this.remove(uid);
    }
  }
}
