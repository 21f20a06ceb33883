import { merge, Subject, type Observable } from 'rxjs';
import { BROKERED, GOODBYE, type Connection, type Identity, type Traffic } from '../../broker/connection.ts';
import { CmdKind, decodeBody, encodeBody, encodeEnvelope, MsgKind, wire } from '../../protocol/envelope.ts';
import { printable } from '../../protocol/text.ts';
import type { Capability } from '../../protocol/vocabulary.ts';
import type { Faults } from '../../telemetry/faults.ts';
import { Channel, FLOODING } from './channel.ts';
import type { Command } from './command.ts';
import { skewAfter } from './clock-skew.ts';
import { decodeImages, type ImageReport } from './engine-report.ts';
import { JsonConnection } from './json-connection.ts';
import { isStillAnswered } from './last-question.ts';
import { decodePeripheralList, decodePeripheralStatus, type PeripheralNews } from './peripheral-reports.ts';
import { decodePodEvent, decodePodReports, type PodEvent, type PodReport } from './pod-reports.ts';
import { decodeStatusReport, type AgentInfo, type StatusReport } from './status-report.ts';
import { decodeUsageReport, type UsageReport } from './usage-report.ts';
import type { Cause } from '../../formats/cause.ts';

export interface StatusMessage {
  report: StatusReport;
  /** It answers NODE_INFO_GET ALL. */
  isFull: boolean;
}

/** A pod wants a connection to this port of the Service `<namespace>/<name>`. */
export interface ServiceDial {
  ticket: number;
  key: string;
  port: number;
}

/** One connection of one device. It ends with the connection, and fails all that waits on it. */
export class Link {
  readonly identity: Identity;
  readonly channel: Channel;
  /** Like each stream here, it never errors, and completes when the link ends; by then `cause` says why. */
  readonly status$: Observable<StatusMessage>;
  readonly usage$: Observable<UsageReport>;
  /** Something was done over it, beyond keeping it alive and reporting usage. */
  readonly work$: Observable<unknown>;
  readonly podReports$: Observable<PodReport[]>;
  readonly podEvents$: Observable<PodEvent>;
  readonly peripheralNews$: Observable<PeripheralNews>;
  readonly serviceDials$: Observable<ServiceDial>;
  /** From its full status: stands for the reports of all the pods that it holds. */
  podsDigest: string | undefined;
  /** From its full status: names this run of its agent. */
  instance: string | undefined;
  /** How far its clock is behind ours; 0 unless that is more than the link's delay could explain. */
  clockSkewMs = 0;
  /** Exec, attach, log and port-forward streams. */
  openStreams = 0;
  /** The device is waiting to be told that it may sleep. */
  isSleepy = false;
  cause: Cause | undefined;
  /** What the device announced on this link; undefined for one that announces nothing. */
  agent: AgentInfo | undefined;
  readonly #connection: Connection;
  readonly #status = new Subject<StatusMessage>();
  readonly #work = new Subject<void>();
  readonly #podReports = new Subject<PodReport[]>();
  readonly #podEvents = new Subject<PodEvent>();
  readonly #peripheralNews = new Subject<PeripheralNews>();
  readonly #serviceDials = new Subject<ServiceDial>();
  readonly #usage = new Subject<UsageReport>();
  #saidGoodbye = false;
  #isAskingClock = false;

  constructor(connection: Connection, faults: Faults) {
    this.identity = connection.identity;
    this.#connection = connection;
    this.status$ = this.#status.asObservable();
    this.work$ = merge(this.#work, this.#podReports);
    this.podReports$ = this.#podReports.asObservable();
    this.podEvents$ = this.#podEvents.asObservable();
    this.peripheralNews$ = this.#peripheralNews.asObservable();
    this.serviceDials$ = this.#serviceDials.asObservable();
    this.usage$ = this.#usage.asObservable();
    this.channel = new Channel(connection, faults, {
      unasked: {
        [MsgKind.NODE_STATUS]: (body) => this.#onStatus(body, false),
        [MsgKind.USAGE]: (body) => this.#usage.next(decodeUsageReport(body)),
        [MsgKind.POD_REPORTS]: (body) => this.#podReports.next(decodePodReports(body).reports),
        [MsgKind.POD_EVENT]: (body) => this.#podEvents.next(decodePodEvent(body)),
        [MsgKind.PERIPHERAL_STATUS]: (body) => this.#peripheralNews.next(decodePeripheralStatus(body)),
        [MsgKind.PERIPHERAL_STATUS_LIST]: (body) => this.#peripheralNews.next(decodePeripheralList(body)),
        [MsgKind.SERVICE_DIAL]: (body) => {
          const { ticket, key, port } = decodeBody(wire.ServiceDialMsg, body);
          this.#serviceDials.next({ ticket, key: printable(key, 128), port });
        },
        [MsgKind.STATE]: (body) => {
          const { kind } = decodeBody(wire.StateMsg, body);
          this.#saidGoodbye = kind === wire.StateMsg.Kind.OFFLINE;
          this.isSleepy = kind === wire.StateMsg.Kind.SLEEPY;
          if (this.isSleepy) this.#status.next({ report: {}, isFull: false });
        },
      },
      flooded: () => this.close(FLOODING),
      closed: (cause) => {
        this.cause = this.#saidGoodbye ? GOODBYE : cause;
        for (const subject of [
          this.#work,
          this.#podReports,
          this.#podEvents,
          this.#peripheralNews,
          this.#serviceDials,
          this.#usage,
          this.#status,
        ])
          subject.complete();
      },
    });
  }

  /** The device is connected to an external broker, not to us. */
  get isBrokered(): boolean {
    return this.identity.credential === BROKERED;
  }

  get speaksJson(): boolean {
    return this.#connection.speaksJson;
  }

  /** Whether the device leaves numbering that stream's envelopes to us. Such numbers mean nothing to another gateway. */
  numbers(sid: number): boolean {
    return this.#connection instanceof JsonConnection && this.#connection.numbers(sid);
  }

  get remoteAddress(): string {
    return this.#connection.remoteAddress;
  }

  get traffic(): Traffic {
    return this.#connection.traffic;
  }

  /** For a stream or a job that has ended. */
  noteWork(): void {
    this.#work.next();
  }

  can(capability: Capability): boolean {
    return this.channel.can(capability);
  }

  /** Asks for the device's status, and resolves once the answer has gone to `status$`. */
  requestStatus(extent: 'ALL' | 'DYN'): Promise<void> {
    const isCapped = extent === 'ALL' && this.isBrokered && !this.#connection.speaksJson;
    const payload = encodeBody(wire.NodeInfoGetCmd, {
      kind: wire.NodeInfoGetCmd.Kind[extent],
      maxChunkBytes: isCapped ? this.channel.packetLimit.maxChunk : undefined,
    });
    const askedAt = Date.now();
    const onReply = (body: Uint8Array): void => this.#onStatus(body, extent === 'ALL', askedAt);
    return this.channel.call({ kind: CmdKind.NODE_INFO_GET, payload }, MsgKind.NODE_STATUS, onReply);
  }

  /** Resolves once their first results have gone to `status$`. */
  putChecks(checks: wire.HealthChecksCmd.$Properties): Promise<void> {
    const command = { kind: CmdKind.HEALTH_CHECKS, payload: encodeBody(wire.HealthChecksCmd, checks) };
    return this.channel.call(command, MsgKind.NODE_STATUS, (body) => this.#onStatus(body, false));
  }

  /** Resolves once the command has begun. Its outcome comes through `status$`. */
  putStandby(order: wire.StandbyCmd.$Properties): Promise<void> {
    const command = { kind: CmdKind.STANDBY, payload: encodeBody(wire.StandbyCmd, order) };
    return this.channel.call(command, MsgKind.NODE_STATUS, (body) => this.#onStatus(body, false));
  }

  /** Resolves to the operation's results. `signal` takes it back, unless it has left. */
  operate(
    peripheralName: string,
    operationId: string,
    data?: Uint8Array,
    signal?: AbortSignal,
  ): Promise<Uint8Array[]> {
    const payload = encodeBody(wire.PeripheralOperateCmd, { peripheralName, operationId, data });
    const decode = (body: Uint8Array): Uint8Array[] =>
      decodeBody(wire.PeripheralOperationResultMsg, body).data;
    return this.channel.call(
      { kind: CmdKind.PERIPHERAL_OPERATE, payload, signal },
      MsgKind.PERIPHERAL_OPERATION_RESULT,
      decode,
    );
  }

  /** For any command about one pod. `onReply` gets the encoded PodReportsMsg. */
  callAboutPod(command: Command, onReply: (body: Uint8Array) => void): Promise<void> {
    return this.channel.call({ ...command, isPatient: true }, MsgKind.POD_REPORTS, onReply);
  }

  requestImages(): Promise<ImageReport[]> {
    return this.channel.call({ kind: CmdKind.IMAGE_LIST }, MsgKind.IMAGES, decodeImages);
  }

  /** Has the device report its usage at least this often; 0 stops it. */
  watchUsage(intervalMs: number): void {
    this.channel.send(0, {
      kind: CmdKind.USAGE_WATCH,
      payload: encodeBody(wire.UsageWatchCmd, { intervalMs }),
    });
  }

  /** Nothing more is sent after this, so nothing can be lost to the sleep. */
  letSleep(): void {
    this.channel.send(0, { kind: CmdKind.SLEEP });
    this.#connection.close(GOODBYE);
  }

  /** Tells the device that its connection is about to be closed, and why. */
  reject(cause: Cause): void {
    const reason = wire.RejectCmd.Reason.INITIAL_CHECK_FAILURE;
    const payload = encodeBody(wire.RejectCmd, { reason, message: cause.message });
    const rejection = { kind: CmdKind.REJECT, sid: 0, seq: 0, complete: true, payload, credit: 0 };
    // Not through the channel, which may have ended.
    if (this.channel.packetLimit.fits(rejection)) this.#connection.publish(encodeEnvelope(rejection));
  }

  /** Tells the device why, and disconnects it. Safe to repeat. */
  close(cause: Cause): void {
    this.reject(cause);
    this.#connection.close(cause);
  }

  /** Ends at once for all who use it. Resolves, once it is disconnected, to whether a device was still behind it. */
  async retire(cause: Cause, successor: Link | undefined): Promise<boolean> {
    this.channel.end(cause);
    const isAnswered = await isStillAnswered(this.#connection, successor?.channel);
    this.close(cause);
    return isAnswered;
  }

  /** Without a word: through a broker, that would reach the device on its link to another replica. */
  drop(cause: Cause): void {
    this.#connection.close(cause);
  }

  #onStatus(body: Uint8Array, isFull: boolean, askedAt?: number): void {
    const report = decodeStatusReport(body, isFull);
    if (isFull) {
      this.agent = report.agent;
      this.channel.adaptTo(report.agent?.capabilities ?? [], report.maxPacketBytes);
      this.podsDigest = report.podsDigest;
      this.instance = report.instance;
    }
    if (report.clockMs !== undefined) this.#noteClock(report.clockMs, askedAt);
    this.#status.next({ report, isFull });
  }

  #noteClock(clockMs: number, askedAt: number | undefined): void {
    const skewMs = skewAfter(this.clockSkewMs, clockMs, askedAt);
    this.clockSkewMs = skewMs ?? this.clockSkewMs;
    if (skewMs !== undefined || this.#isAskingClock) return;
    this.#isAskingClock = true;
    void this.requestStatus('DYN')
      .catch(() => {})
      .finally(() => (this.#isAskingClock = false));
  }
}
