import type { wire } from '../../../../src/protocol/envelope.ts';
import { hasMoved, isAlike, MAX_MESSAGE_LENGTH } from '../../../../src/protocol/readings.ts';
import { abridged } from '../../../../src/protocol/text.ts';
import { TokenBucket } from '../../../../src/protocol/token-bucket.ts';
import { DueTimer } from '../../../../src/stock/due-timer.ts';
import type { SiteContext, Spec } from './site-worker.ts';

/** For the rest of what a device says at once, so that it costs one report. */
const GATHER_MS = 50;
/** Reports that may skip the interval, so that a device that flaps cannot fill the link. */
const URGENT_REPORTS = { burst: 8, perSecond: 0.01 };

export interface Snapshot {
  state: wire.PeripheralStatusMsg.State;
  message: string;
  /** Undefined is a value that is not known. A property that is left out keeps what the cluster shows. */
  values?: Map<string, string | undefined>;
}

type Status = wire.PeripheralStatusMsg.$Properties;
type Change = [name: string, text: string | undefined];

interface Subject {
  readonly spec: Spec;
  snapshot(): Snapshot;
}

/** Tells the gateway of one Peripheral's changes. It has a timer only while one is waiting. */
export class StatusReports {
  readonly #subject: Subject;
  readonly #context: Pick<SiteContext, 'report' | 'reportQueue'>;
  readonly #due = new DueTimer(() => this.#look());
  #sent: Partial<Snapshot> = {};
  #sentValues = new Map<string, string | undefined>();
  #sentAt = -Infinity;
  #urgent = new TokenBucket(URGENT_REPORTS);
  #isQueued = false;

  constructor(subject: Subject, context: Pick<SiteContext, 'report' | 'reportQueue'>) {
    this.#subject = subject;
    this.#context = context;
  }

  /** Call when anything may have changed. It is cheap. With `mayBeUrgent`, that is more than a value that moves. */
  changed(mayBeUrgent: boolean): void {
    if (this.#isQueued || (this.#due.isSet && !mayBeUrgent)) return;
    this.#due.within(mayBeUrgent ? GATHER_MS : Math.max(GATHER_MS, this.#waitMs));
  }

  /** The next change does not wait for the interval. */
  hurry(): void {
    this.#sentAt = -Infinity;
    this.changed(true);
  }

  /** An operator's edit earns its answer a fresh budget. */
  edited(): void {
    this.#urgent = new TokenBucket(URGENT_REPORTS);
  }

  whole(isBrief = false): Status {
    this.close();
    const snapshot = this.#subject.snapshot();
    const changes = isBrief ? [] : [...(snapshot.values ?? [])];
    this.#sentValues = new Map();
    this.#note(snapshot, changes);
    if (isBrief) this.hurry();
    return { ...this.#statusOf(snapshot, changes), revision: this.#subject.spec.revision };
  }

  close(): void {
    this.#due.cancel();
    this.#isQueued = false;
    this.#context.reportQueue.delete(this.#offer);
  }

  get #waitMs(): number {
    return this.#sentAt + this.#subject.spec.reportMs - performance.now();
  }

  #look(): void {
    const news = this.#news();
    if (!news) return;
    const waitMs = this.#waitMs;
    if (waitMs > 0 && !(this.#isUrgent(...news) && this.#urgent.allows())) return this.#due.within(waitMs);
    this.#isQueued = true;
    this.#context.reportQueue.add(this.#offer);
  }

  /** What has waited for the link is sent as it is by then. */
  readonly #offer = (): boolean => {
    const news = this.#news();
    if (news && !this.#context.report(this.#statusOf(...news))) return false;
    if (news) this.#note(...news);
    this.#isQueued = false;
    return true;
  };

  #news(): [Snapshot, Change[]] | undefined {
    const snapshot = this.#subject.snapshot();
    const { state, message, values } = snapshot;
    const changes = this.#subject.spec.properties.flatMap(({ name, desired, deadBand }): Change[] => {
      if (!values?.has(name)) return [];
      const text = values.get(name);
      // Reaching the desired value is news, however small the step.
      const band = desired != null && isAlike(text, desired) ? 0 : deadBand;
      const isNews = !this.#sentValues.has(name) || hasMoved(text, this.#sentValues.get(name), band);
      return isNews ? [[name, text]] : [];
    });
    const isNews = changes.length > 0 || state !== this.#sent.state || message !== this.#sent.message;
    return isNews ? [snapshot, changes] : undefined;
  }

  /** Another state or problem, a value that becomes known or unknown, and one that is desired. */
  #isUrgent({ state, message }: Snapshot, changes: Change[]): boolean {
    const { properties } = this.#subject.spec;
    const isUrgent = ([name, text]: Change): boolean =>
      text === undefined ||
      this.#sentValues.get(name) === undefined ||
      properties.some((each) => each.name === name && each.desired != null);
    return state !== this.#sent.state || message !== this.#sent.message || changes.some(isUrgent);
  }

  #note({ state, message }: Snapshot, changes: Change[]): void {
    this.#sent = { state, message };
    this.#sentAt = performance.now();
    for (const [name, text] of changes) this.#sentValues.set(name, text);
  }

  #statusOf({ state, message }: Snapshot, changes: Change[]): Status {
    return {
      name: this.#subject.spec.name,
      state,
      message: abridged(message, MAX_MESSAGE_LENGTH) || undefined,
      properties: Object.fromEntries(
        changes.filter((each): each is [string, string] => each[1] !== undefined),
      ),
      unknown: changes.flatMap(([name, text]) => (text === undefined ? name : [])),
    };
  }
}
