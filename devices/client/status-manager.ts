import { encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { digestOf, hex, shortHash } from '../../src/protocol/pod-hashes.ts';
import type { Message } from './device.ts';

/** Changes that follow each other this closely go in one report. */
const REPORT_DELAY_MS = 5;

export interface Reported {
  report(): wire.PodReport.$Properties;
}

const asReply = (reports: Uint8Array[], stale: Uint8Array[] = []): Message => ({
  kind: MsgKind.POD_REPORTS,
  payload: encodeBody(wire.PodReportsMsg, { reports, stale }),
});

/** Tells the gateway about the pods that a device has, and nothing that it has been told already. */
export class StatusManager {
  readonly #pods: ReadonlyMap<string, Reported>;
  readonly #send: (message: Message) => void;
  /** The hash of the report that was last sent. */
  readonly #sent = new WeakMap<Reported, string>();
  readonly #changed = new Set<string>();

  /** `pods` is by UID, and stays the caller's to change. */
  constructor(pods: ReadonlyMap<string, Reported>, send: (message: Message) => void) {
    this.#pods = pods;
    this.#send = send;
  }

  digest(): Uint8Array {
    return Buffer.from(digestOf([...this.#pods.values()].map((pod) => shortHash(this.#survey(pod)))), 'hex');
  }

  /** Answers POD_LIST. */
  list({ known }: wire.PodListCmd): Message {
    const reports = new Map(
      [...this.#pods.values()].map((pod) => this.#survey(pod)).map((bytes) => [shortHash(bytes), bytes]),
    );
    const stale = known.filter((hash) => !reports.delete(hex(hash)));
    return asReply([...reports.values()], stale);
  }

  /** Answers any other command about pods. */
  reply(pod?: Reported): Message {
    return asReply(pod ? [this.#encode(pod)] : []);
  }

  /** Its report may have changed. */
  changed(uid: string): void {
    if (this.#changed.size === 0) setTimeout(() => this.#reportChanges(), REPORT_DELAY_MS).unref();
    this.#changed.add(uid);
  }

  /** Whoever encodes a report sends it, so it need not go again. */
  #encode(pod: Reported): Uint8Array {
    const report = encodeBody(wire.PodReport, pod.report());
    this.#sent.set(pod, shortHash(report));
    return report;
  }

  /** Through a broker, whoever asks may not be the replica that follows the pod, so news is still sent unasked. */
  #survey(pod: Reported): Uint8Array {
    const report = encodeBody(wire.PodReport, pod.report());
    if (this.#sent.get(pod) !== shortHash(report)) this.#sent.delete(pod);
    return report;
  }

  #reportChanges(): void {
    const reports = [...this.#changed].flatMap((uid) => {
      const pod = this.#pods.get(uid);
      if (!pod) return [];
      const before = this.#sent.get(pod);
      const report = this.#encode(pod);
      return this.#sent.get(pod) === before ? [] : [report];
    });
    this.#changed.clear();
    if (reports.length > 0) this.#send(asReply(reports));
  }
}
