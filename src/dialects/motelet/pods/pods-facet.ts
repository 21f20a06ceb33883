import type { Observable } from 'rxjs';
import type { Cause } from '../../../formats/cause.ts';
import { MAX_SLICE_BYTES } from '../../../protocol/blocks.ts';
import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { digestOf } from '../../../protocol/pod-hashes.ts';
import type { PodEvent, PodReport } from '../../../session/pod-report.ts';
import type { PodSpec } from '../../../session/pod-spec.ts';
import type {
  EncodedPodSpec,
  PodCall,
  PodListChanges,
  PodsFacet,
  PutOptions,
} from '../../../session/pods.ts';
import type { Command } from '../channel/command.ts';
import type { Link } from '../channel/link.ts';
import { planPut } from './pod-put.ts';
import { decodePodReports } from './pod-reports.ts';
import { encodePodSpec, SpecBytes } from './pod-spec.ts';
import { StagingPod, stagingUidOf } from './staging-pod.ts';

/** A transfer that takes longer than this is slow. */
const SLOW_MS = 10_000;

export class MoteletPods implements PodsFacet {
  readonly reports$: Observable<PodReport[]>;
  readonly events$: Observable<PodEvent>;
  readonly #link: Link;

  constructor(link: Link, reports$: Observable<PodReport[]>, events$: Observable<PodEvent>) {
    this.#link = link;
    this.reports$ = reports$;
    this.events$ = events$;
  }

  matchesHandshake(known: PodReport[]): boolean {
    return this.#link.podsDigest === digestOf(known.map(({ hash }) => hash));
  }

  list(known: PodReport[], onAnswer: (changes: PodListChanges) => void): Promise<void> {
    const payload = encodeBody(wire.PodListCmd, { known: known.map(({ hash }) => Buffer.from(hash, 'hex')) });
    return this.#link.channel.call({ kind: CmdKind.POD_LIST, payload }, MsgKind.POD_REPORTS, (body) =>
      onAnswer(decodePodReports(body)),
    );
  }

  encode(spec: PodSpec, previous?: EncodedPodSpec): EncodedPodSpec | string {
    return encodePodSpec(spec, previous);
  }

  async put(spec: EncodedPodSpec, options: PutOptions): Promise<void> {
    if (!(spec instanceof SpecBytes)) throw new TypeError('another dialect has encoded this spec');
    const { size, content } = planPut(this.#link, spec, options);
    const slow = size > MAX_SLICE_BYTES ? setTimeout(() => options.onSlow(size), SLOW_MS) : undefined;
    try {
      const payload = content instanceof StagingPod ? await this.#stage(spec.uid, content, options) : content;
      await this.#call(spec.uid, { kind: CmdKind.POD_PUT, payload }, options);
    } finally {
      clearTimeout(slow);
    }
  }

  start(uid: string, call: PodCall): Promise<void> {
    return this.#call(uid, { kind: CmdKind.POD_START, payload: encodeBody(wire.PodRef, { uid }) }, call);
  }

  stop(uid: string, terms: { graceSeconds: number; failure?: Cause }, call: PodCall): Promise<void> {
    const payload = encodeBody(wire.PodStopCmd, { uid, graceSeconds: terms.graceSeconds, ...terms.failure });
    return this.#call(uid, { kind: CmdKind.POD_STOP, payload }, call);
  }

  delete(uid: string, call: PodCall): Promise<void> {
    return this.#call(uid, { kind: CmdKind.POD_DROP, payload: encodeBody(wire.PodRef, { uid }) }, call);
  }

  #call(uid: string, command: Command, call: PodCall): Promise<void> {
    const onReply = (body: Uint8Array): void => {
      for (const report of decodePodReports(body).reports) if (report.uid === uid) call.onReport(report);
    };
    const request = { ...command, signal: call.signal, outlastsStall: true };
    return this.#link.channel.call(request, MsgKind.POD_REPORTS, onReply);
  }

  /** Fills the staging pod, and resolves to the payload that makes the real pod of it. */
  async #stage(uid: string, staging: StagingPod, options: PutOptions): Promise<Uint8Array> {
    let stagedHash = options.staged?.specHash;
    const onReport = (report: PodReport): void => {
      stagedHash = report.specHash;
      options.onReport(report);
    };
    for (let put; (put = staging.next(stagedHash, this.#link.channel.outbox.chunkSize));) {
      const before = stagedHash;
      const command = { kind: CmdKind.POD_PUT, payload: encodeBody(wire.PodPutCmd, put) };
      await this.#call(stagingUidOf(uid), command, { onReport, signal: options.signal });
      if (!staging.follows(stagedHash, before)) throw new Error('the device did not take a part of the pod');
    }
    return encodeBody(wire.PodPutCmd, staging.last);
  }
}
