import { Subject, type Observable } from 'rxjs';
import { GOODBYE, type Identity, type Traffic, type Transport } from '../../broker/connection.ts';
import type { Cause } from '../../formats/cause.ts';
import { checksHash } from '../../protocol/device-checks.ts';
import { CmdKind, decodeBody, encodeBody, encodeEnvelope, MsgKind, wire } from '../../protocol/envelope.ts';
import type { Capability } from '../../protocol/vocabulary.ts';
import type { CertificatesFacet } from '../../session/certificates.ts';
import type { DeviceSession } from '../../session/device-session.ts';
import { DeviceError } from '../../session/errors.ts';
import type { ExecFacet } from '../../session/exec.ts';
import type { ExtInfoEntry } from '../../session/ext-info.ts';
import { FLOODING } from '../../session/flooding.ts';
import type { HealthChecksFacet } from '../../session/health-checks.ts';
import type { ImagesFacet } from '../../session/images.ts';
import type { JobsFacet } from '../../session/jobs.ts';
import type { UsageReport, MetricsFacet, UsageFacet } from '../../session/metrics.ts';
import type { AgentInfo, NodeInfoUpdate } from '../../session/node-info.ts';
import type { OffersFacet } from '../../session/offers.ts';
import type { PeripheralNews, PeripheralsFacet } from '../../session/peripherals.ts';
import type { PodEvent, PodReport } from '../../session/pod-report.ts';
import type { PodsFacet } from '../../session/pods.ts';
import type { StandbyFacet, SleepFacet } from '../../session/power.ts';
import type { ServicesFacet, ServiceDial } from '../../session/services.ts';
import type { Faults } from '../../telemetry/faults.ts';
import { arhatQuirks } from './arhat/quirks.ts';
import { Channel } from './channel/channel.ts';
import type { EnvelopeConnection } from './channel/envelope-connection.ts';
import { isStillAnswered } from './channel/last-question.ts';
import type { Link } from './channel/link.ts';
import type { Quirks } from './channel/quirks.ts';
import { skewAfter } from './clock-skew.ts';
import { decodeImages } from './engine-report.ts';
import { MoteletExec } from './exec/exec-facet.ts';
import { MoteletJobs } from './exec/jobs-facet.ts';
import { decodeServiceDial } from './exec/service-dial.ts';
import { metricsFacet } from './metrics/metrics-facet.ts';
import { decodeUsageReport } from './metrics/usage-report.ts';
import { offersFacet } from './offers.ts';
import { PeripheralLists } from './peripherals/peripheral-lists.ts';
import { decodePeripheralStatus } from './peripherals/peripheral-reports.ts';
import { peripheralsFacet } from './peripherals/peripherals-facet.ts';
import { decodePodEvent, decodePodReports } from './pods/pod-reports.ts';
import { MoteletPods } from './pods/pods-facet.ts';
import { decodeStatusReport } from './status-report.ts';

/** The session of a device that speaks Motelet's protocol. Facets are made on demand, so an idle device holds none. */
export class MoteletSession implements DeviceSession, Link {
  readonly identity: Identity;
  readonly channel: Channel;
  readonly nodeInfo$: Observable<NodeInfoUpdate>;
  readonly extInfo$: Observable<ExtInfoEntry[]>;
  readonly work$: Observable<unknown>;
  podsDigest: string | undefined;
  instance: string | undefined;
  clockSkewMs = 0;
  openStreams = 0;
  cause: Cause | undefined;
  agent: AgentInfo | undefined;
  readonly #connection: EnvelopeConnection;
  readonly #nodeInfo = new Subject<NodeInfoUpdate>();
  readonly #extInfo = new Subject<ExtInfoEntry[]>();
  readonly #work = new Subject<void>();
  readonly #podReports = new Subject<PodReport[]>();
  readonly #podEvents = new Subject<PodEvent>();
  readonly #peripheralNews = new Subject<PeripheralNews>();
  readonly #serviceDials = new Subject<ServiceDial>();
  readonly #usage = new Subject<UsageReport>();
  #peripheralLists: PeripheralLists | undefined;
  #isLeavingGracefully = false;
  #isSleepy = false;
  #isAskingClock = false;

  constructor(connection: EnvelopeConnection, faults: Faults) {
    this.identity = connection.identity;
    this.#connection = connection;
    this.nodeInfo$ = this.#nodeInfo.asObservable();
    this.extInfo$ = this.#extInfo.asObservable();
    this.work$ = this.#work.asObservable();
    this.channel = new Channel(connection, faults, {
      unasked: {
        [MsgKind.NODE_STATUS]: (body) => this.#onStatus(body, false),
        [MsgKind.USAGE]: (body) => this.#usage.next(decodeUsageReport(body)),
        [MsgKind.POD_REPORTS]: (body) => {
          this.#podReports.next(decodePodReports(body).reports);
          this.noteWork();
        },
        [MsgKind.POD_EVENT]: (body) => this.#podEvents.next(decodePodEvent(body)),
        [MsgKind.PERIPHERAL_STATUS]: (body) => this.#peripheralNews.next(decodePeripheralStatus(body)),
        [MsgKind.PERIPHERAL_STATUS_LIST]: (body) => this.#lists().takeUnasked(body),
        [MsgKind.SERVICE_DIAL]: (body) => this.#serviceDials.next(decodeServiceDial(this, body)),
        [MsgKind.STATE]: (body) => {
          const { kind } = decodeBody(wire.StateMsg, body);
          this.#isLeavingGracefully = kind === wire.StateMsg.Kind.OFFLINE;
          this.#isSleepy = kind === wire.StateMsg.Kind.SLEEPY;
          if (this.#isSleepy) this.#nodeInfo.next({ info: {}, isFull: false });
        },
      },
      flooded: () => this.close(FLOODING),
      closed: (cause) => {
        this.cause = this.#isLeavingGracefully ? GOODBYE : cause;
        for (const subject of [
          this.#work,
          this.#podReports,
          this.#podEvents,
          this.#peripheralNews,
          this.#serviceDials,
          this.#usage,
          this.#extInfo,
          this.#nodeInfo,
        ])
          subject.complete();
      },
    });
  }

  get transport(): Transport {
    return this.#connection.transport;
  }

  get isOpen(): boolean {
    return this.channel.isOpen;
  }

  get quirks(): Quirks {
    return arhatQuirks(this);
  }

  get mayBeScript(): boolean {
    return this.#connection.encoding.isForScripts;
  }

  numbers(sid: number): boolean {
    return this.#connection.numbers?.(sid) ?? false;
  }

  get remoteAddress(): string {
    return this.#connection.remoteAddress;
  }

  get traffic(): Traffic {
    return this.#connection.traffic;
  }

  noteWork(): void {
    this.#work.next();
  }

  can(capability: Capability): boolean {
    return this.channel.can(capability);
  }

  get pods(): PodsFacet | undefined {
    if (!this.can('pods')) return undefined;
    return new MoteletPods(this, this.#podReports.asObservable(), this.#podEvents.asObservable());
  }

  get services(): ServicesFacet | undefined {
    return this.can('pods') ? { dials$: this.#serviceDials.asObservable() } : undefined;
  }

  get exec(): ExecFacet {
    return new MoteletExec(this);
  }

  get jobs(): JobsFacet {
    return new MoteletJobs(this);
  }

  get images(): ImagesFacet {
    return { list: () => this.channel.call({ kind: CmdKind.IMAGE_LIST }, MsgKind.IMAGES, decodeImages) };
  }

  get peripherals(): PeripheralsFacet {
    const news$ = this.#peripheralNews.asObservable();
    return this.quirks.guardPeripherals(peripheralsFacet(this.channel, news$, () => this.#lists()));
  }

  get metrics(): MetricsFacet | undefined {
    if (this.agent && !this.can('metrics')) return undefined;
    return this.quirks.guardMetrics(metricsFacet(this.channel));
  }

  get usage(): UsageFacet | undefined {
    if (!this.can('usage')) return undefined;
    return {
      reports$: this.#usage.asObservable(),
      watch: (intervalMs) => {
        const payload = encodeBody(wire.UsageWatchCmd, { intervalMs });
        this.channel.send(0, { kind: CmdKind.USAGE_WATCH, payload });
      },
    };
  }

  get healthChecks(): HealthChecksFacet | undefined {
    if (!this.can('health')) return undefined;
    return {
      put: (checks) => {
        const hash = Buffer.from(checksHash(checks), 'hex');
        return this.#callForStatus(CmdKind.HEALTH_CHECKS, encodeBody(wire.HealthChecksCmd, { hash, checks }));
      },
    };
  }

  get standby(): StandbyFacet | undefined {
    if (!this.can('standby')) return undefined;
    return { put: (order) => this.#callForStatus(CmdKind.STANDBY, encodeBody(wire.StandbyCmd, order)) };
  }

  get sleep(): SleepFacet {
    return {
      isRequested: this.#isSleepy,
      allow: () => {
        this.channel.send(0, { kind: CmdKind.SLEEP });
        this.#connection.close(GOODBYE);
      },
    };
  }

  get certificates(): CertificatesFacet | undefined {
    if (!this.can('renew')) return undefined;
    return {
      put: (identity) => {
        const command = { kind: CmdKind.IDENTITY_PUT, payload: encodeBody(wire.DeviceIdentity, identity) };
        return this.channel.call(command, MsgKind.DONE, () => {});
      },
    };
  }

  get offers(): OffersFacet {
    return offersFacet(this.channel);
  }

  async start(): Promise<void> {
    const answered = this.#requestStatus('ALL');
    this.#connection.started?.();
    try {
      await answered;
    } catch (error) {
      // A device that answers with an error is there all the same.
      if (!(error instanceof DeviceError)) throw error;
      this.#nodeInfo.next({ info: {}, isFull: true });
    }
  }

  refresh(): Promise<void> {
    return this.#requestStatus('DYN');
  }

  reject(cause: Cause): void {
    const reason = wire.RejectCmd.Reason.INITIAL_CHECK_FAILURE;
    const payload = encodeBody(wire.RejectCmd, { reason, message: cause.message });
    const rejection = { kind: CmdKind.REJECT, sid: 0, seq: 0, complete: true, payload, credit: 0 };
    // Not through the channel, which may have ended.
    if (this.channel.packetLimit.fits(rejection)) this.#connection.publish(encodeEnvelope(rejection));
  }

  close(cause: Cause): void {
    this.reject(cause);
    this.#connection.close(cause);
  }

  async retire(cause: Cause, successor: DeviceSession | undefined): Promise<boolean> {
    this.channel.end(cause);
    const isAnswered = await isStillAnswered(
      this.#connection,
      successor instanceof MoteletSession ? successor.channel : undefined,
    );
    this.close(cause);
    return isAnswered;
  }

  drop(cause: Cause): void {
    this.#connection.close(cause);
  }

  #lists(): PeripheralLists {
    return (this.#peripheralLists ??= new PeripheralLists(this.channel, this.identity.device, (news) =>
      this.#peripheralNews.next(news),
    ));
  }

  #requestStatus(extent: 'ALL' | 'DYN'): Promise<void> {
    const isCapped =
      extent === 'ALL' && this.transport === 'brokered' && !this.#connection.encoding.isForScripts;
    const payload = encodeBody(wire.NodeInfoGetCmd, {
      kind: wire.NodeInfoGetCmd.Kind[extent],
      maxChunkBytes: isCapped ? this.channel.packetLimit.maxChunk : undefined,
    });
    const askedAt = Date.now();
    const onReply = (body: Uint8Array): void => this.#onStatus(body, extent === 'ALL', askedAt);
    return this.channel.call({ kind: CmdKind.NODE_INFO_GET, payload }, MsgKind.NODE_STATUS, onReply);
  }

  #callForStatus(kind: CmdKind, payload: Uint8Array): Promise<void> {
    return this.channel.call({ kind, payload }, MsgKind.NODE_STATUS, (body) => this.#onStatus(body, false));
  }

  #onStatus(body: Uint8Array, isFull: boolean, askedAt?: number): void {
    const { info, extInfo, ...report } = decodeStatusReport(body, isFull);
    if (isFull) {
      this.agent = info.agent;
      this.channel.adaptTo(info.agent?.capabilities ?? [], report.maxPacketBytes);
      this.podsDigest = report.podsDigest;
      this.instance = report.instance;
    }
    if (report.clockMs !== undefined) this.#noteClock(report.clockMs, askedAt);
    if (extInfo) this.#extInfo.next(extInfo);
    this.#nodeInfo.next({ info, isFull });
  }

  #noteClock(clockMs: number, askedAt: number | undefined): void {
    const skewMs = skewAfter(this.clockSkewMs, clockMs, askedAt);
    this.clockSkewMs = skewMs ?? this.clockSkewMs;
    if (skewMs !== undefined || this.#isAskingClock) return;
    this.#isAskingClock = true;
    void this.refresh()
      .catch(() => {})
      .finally(() => (this.#isAskingClock = false));
  }
}
