import type { StockDialectName } from '../../../resources/stock-dialects.ts';
import type { JobEnd } from '../../../session/jobs.ts';
import type { Checkpoint, Memo } from '../../../stock/interpreter.ts';

/** An end is kept for a gateway that takes over the pod before its status has it. */
const MAX_ENDED = 16;

/** A restart or an update, as the device's next session finds it. It is stored. */
export interface JobRecord {
  dialect: StockDialectName;
  thing: string;
  /** In milliseconds since 1970. */
  deadline: number;
  checkpoint: Checkpoint;
  end?: JobEnd;
  lastLine?: string;
}

/** In a memo, by the jobs' stream ids. */
export class JobRecords {
  readonly #memo: Memo;
  readonly flush: () => Promise<void>;

  /** `flush` resolves once the memo is in the cluster. */
  constructor(memo: Memo, flush: () => Promise<void>) {
    this.#memo = memo;
    this.flush = flush;
  }

  all(): [sid: number, JobRecord][] {
    return [...this.#memo.entries()].map(([sid, text]) => [Number(sid), JSON.parse(text) as JobRecord]);
  }

  set(sid: number, record: JobRecord): void {
    const ended = this.all().filter(([, { end }]) => end);
    for (const [oldest] of ended.slice(0, -MAX_ENDED)) this.delete(oldest);
    this.#memo.set(String(sid), JSON.stringify(record));
  }

  delete(sid: number): void {
    this.#memo.delete(String(sid));
  }
}
