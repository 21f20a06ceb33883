import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeDurably } from '../../state/durable-file.ts';
import { readSystemFile } from '../../system/system-info.ts';
import type { PodRecord } from './pod-record.ts';

/** About 2,000 jobs. The older half goes when it is full. */
const MAX_BYTES = 512 * 1024;

export type PastOutcome = Pick<PodRecord, 'failure' | 'containers'>;

/**
 * `<state>/jobs.jsonl`: how the jobs ended whose pods the device no longer has, a line for each. A cluster that
 * has been restored from a backup may send one of them again.
 */
export class JobHistory {
  readonly #path: string;

  constructor(stateDirectory: string) {
    this.#path = join(stateDirectory, 'jobs.jsonl');
  }

  /** Returns once it is on the medium, or throws. */
  add(key: string, outcome: PastOutcome): void {
    // Each begins with a line break, so that one that a power cut tore spoils no other.
    appendFileSync(this.#path, `\n${JSON.stringify({ version: 1, key, ...outcome })}`, {
      mode: 0o600,
      flush: true,
    });
    const text = readSystemFile(this.#path);
    if (text.length > MAX_BYTES) writeDurably(this.#path, text.slice(text.indexOf('\n', MAX_BYTES / 2)));
  }

  find(key: string): PastOutcome | undefined {
    const beginning = JSON.stringify({ version: 1, key }).replace(/}$/, ',');
    const line = readSystemFile(this.#path)
      .split('\n')
      .findLast((each) => each.startsWith(beginning));
    try {
      return line === undefined ? undefined : (JSON.parse(line) as PastOutcome);
    } catch {
      // Its pod's record is removed only after a whole line.
      return undefined;
    }
  }
}
