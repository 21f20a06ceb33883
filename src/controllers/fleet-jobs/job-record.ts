import type { Cause } from '../../formats/cause.ts';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { printable } from '../../protocol/text.ts';
import type { FleetJobStatus } from '../../resources/fleet-job.ts';

const VERSION = 1;
/** Devices choose some of these words, so that there could be as many kinds as devices. */
const MAX_KINDS_OF_FAILURE = 100;
const OTHER_FAILURE: Cause = { reason: 'Error', message: 'see its pod' };

export type RunState = 'waiting' | 'running' | 'succeeded' | 'failed' | 'skipped';

/** Where a job stands on one device. Each attempt has a pod of its own. */
export interface Run {
  readonly state: RunState;
  readonly attempt: number;
  readonly failure?: Cause;
}

export type Group = Run & { devices: string[] };
type StoredRecord = NonNullable<FleetJobStatus['record']>;

/** A job's run on each of its devices, by the device's name. */
export class JobRecord {
  readonly counts: Record<RunState, number> = { waiting: 0, running: 0, succeeded: 0, failed: 0, skipped: 0 };
  readonly #runs = new Map<string, Run>();
  readonly #failures = new Map([[`${OTHER_FAILURE.reason} ${OTHER_FAILURE.message}`, OTHER_FAILURE]]);

  /** Throws if the record is damaged, or from a later release. */
  static from({ version, data }: StoredRecord): JobRecord {
    if (version !== VERSION) throw new Error(`it has version ${version}, from a later release`);
    const text = inflateRawSync(Buffer.from(data, 'base64'), { maxOutputLength: 2 ** 24 }).toString();
    const record = new JobRecord();
    for (const { devices, ...run } of JSON.parse(text) as Group[])
      for (const device of devices) record.set(device, run);
    return record;
  }

  get runs(): ReadonlyMap<string, Run> {
    return this.#runs;
  }

  set(device: string, run: Run): void {
    const earlier = this.#runs.get(device);
    if (earlier) this.counts[earlier.state]--;
    this.counts[run.state]++;
    this.#runs.set(device, run.failure ? { ...run, failure: this.#bounded(run.failure) } : run);
  }

  /** Devices that stand alike. The same record always gives the same groups. */
  groups(): Group[] {
    const groups = new Map<string, Group>();
    for (const [device, run] of this.#runs) {
      const key = `${run.state} ${run.attempt} ${run.failure?.reason} ${run.failure?.message}`;
      const group = groups.get(key) ?? { ...run, devices: [] };
      groups.set(key, group);
      group.devices.push(device);
    }
    return [...groups.keys()].sort().map((key) => {
      const group = groups.get(key) as Group;
      return { ...group, devices: group.devices.sort() };
    });
  }

  toStored(): StoredRecord {
    return { version: VERSION, data: deflateRawSync(JSON.stringify(this.groups())).toString('base64') };
  }

  #bounded({ reason, message }: Cause): Cause {
    const failure = { reason: printable(reason, 64), message: printable(message, 512) };
    const key = `${failure.reason} ${failure.message}`;
    if (!this.#failures.has(key) && this.#failures.size < MAX_KINDS_OF_FAILURE)
      this.#failures.set(key, failure);
    return this.#failures.get(key) ?? OTHER_FAILURE;
  }
}
