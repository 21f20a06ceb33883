import { setTimeout as sleep } from 'node:timers/promises';
import { JoinedIdentity, type JoinOptions } from '../../devices/identity/joined-identity.ts';
import type { Device } from '../../devices/client/device.ts';
import { Endpoint } from '../../devices/client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../../devices/client/uplink.ts';
import { describeOffer } from '../resources/offer-check.ts';
import { isSame } from '../kube/difference.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { CmdKind, decodeBody, encodeBody, wire } from '../protocol/envelope.ts';
import { printable } from '../protocol/text.ts';
import { NOT_ENROLLED } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import { Hosting } from './hosting.ts';
import { recordAllocation } from './allocations.ts';
import type { LenderContext } from './lender-context.ts';
import { statusMessage } from './lent-node.ts';
import { lentEntries, platformsOf } from './offer.ts';

const KEY = 'share';
/** The offer changes at most this often. */
const GATHER_MS = 1000;
/** An offer outlives so many renewals. */
const RENEWALS = 3;
/** A replica of the gateway that lags may refuse, for a moment, a peer that has just joined. */
const REFUSED_FOR_MS = 2000;
/** How long a withdrawal waits for a borrower that does not answer, and for one that drains. */
const WITHDRAWAL_MS = { silent: 15_000, draining: 150_000 };

export interface ShareOptions {
  lender: LenderContext;
  identity: Omit<JoinOptions, 'log'>;
  stateDirectory: string;
  intervalMs: number;
  keepaliveSeconds: number;
  version: string;
}

export type Ending = 'stopped' | 'withdrawn' | 'withdrawn unheard' | 'revoked';

/** One offer to one borrower, from joining to the end. With a percent of 0 it withdraws the offer. */
export class Share {
  readonly #options: ShareOptions;
  readonly #identity: JoinedIdentity;
  readonly #endpoint: Endpoint;
  readonly #hosting: Hosting;
  readonly #queue: WorkQueue;
  readonly #startedAt = performance.now();
  #platforms: Platform[] = [];
  #verdict: wire.OfferVerdictCmd | undefined;
  #entered: string | undefined;
  #heardAt = performance.now();
  #refusedSince: number | undefined;
  #end: (ending: Ending) => void = () => {};

  constructor(options: ShareOptions) {
    const { lender, version } = options;
    this.#options = options;
    this.#identity = new JoinedIdentity({
      ...options.identity,
      peer: true,
      log: lender.deviceLog,
      onRefusal: (reason) => this.#onRefusal(reason),
    });
    this.#hosting = new Hosting({
      ...options,
      platforms: () => this.#platforms,
      uplinkFor: ({ device = '', topicNamespace }) =>
        this.#uplink(this.#identity.lentAs({ device, topicNamespace })),
    });
    const agent = { name: 'motelet-share', version, capabilities: ['renew'] };
    const device: Device = {
      calls: {
        [CmdKind.NODE_INFO_GET]: () => {
          this.#refusedSince = undefined;
          return statusMessage({ agent, offer: this.#offer() });
        },
        [CmdKind.IDENTITY_PUT]: this.#identity.put,
      },
      streams: {},
      notices: { [CmdKind.OFFER_VERDICT]: (body) => this.#onVerdict(decodeBody(wire.OfferVerdictCmd, body)) },
    };
    this.#endpoint = new Endpoint(device, lender.deviceLog);
    this.#queue = new WorkQueue({
      name: KEY,
      concurrency: 1,
      log: lender.log,
      reconcile: () => this.#reconcile(),
    });
  }

  /** Rejects if the borrower refuses the token. When it is stopped, guests run on. */
  async run(signal: AbortSignal): Promise<Ending> {
    const stopping = new AbortController();
    const ending = new Promise<Ending>((resolve) => (this.#end = resolve));
    signal.addEventListener('abort', () => this.#end('stopped'));
    if (signal.aborted) return 'stopped';
    this.#reviseOffer();
    this.#hosting.resume();
    this.#options.lender.store.onChange(() => this.#queue.addAfter(KEY, GATHER_MS));
    this.#queue.add(KEY);
    const renewals = setInterval(() => this.#sendOffer(), this.#options.intervalMs);
    const parts = [
      this.#queue.run(stopping.signal),
      runUplink(this.#endpoint, this.#uplink(this.#identity), stopping.signal),
    ];
    try {
      return await Promise.race([ending, Promise.all(parts).then(() => ending)]);
    } finally {
      clearInterval(renewals);
      stopping.abort();
      await Promise.allSettled(parts);
      await this.#hosting.stop();
    }
  }

  /** After `run`, removes all that the share has in the lender's cluster. Resolves to whether that is gone by now. */
  async clear(withinMs: number, signal: AbortSignal): Promise<boolean> {
    const { client, terms } = this.#options.lender;
    const giveUpAt = performance.now() + withinMs;
    let isGone = await this.#hosting.clear();
    await recordAllocation(client, terms, undefined);
    while (!isGone && performance.now() < giveUpAt && (await sleep(500, true, { signal }).catch(() => false)))
      isGone = await this.#hosting.clear();
    return isGone;
  }

  get #isWithdrawing(): boolean {
    return this.#options.lender.terms.percent === 0;
  }

  #uplink(credentials: UplinkOptions['credentials']): UplinkOptions {
    return {
      credentials,
      keepaliveSeconds: this.#options.keepaliveSeconds,
      log: this.#options.lender.deviceLog,
    };
  }

  #offer(): Uint8Array {
    const { lender, intervalMs } = this.#options;
    const validSeconds = Math.ceil((RENEWALS * intervalMs) / 1000);
    return encodeBody(wire.Offer, {
      platforms: this.#platforms,
      prices: lender.terms.prices,
      validSeconds,
      withdrawn: this.#isWithdrawing,
    });
  }

  #sendOffer(): void {
    this.#endpoint.report(statusMessage({ offer: this.#offer() }));
  }

  #reviseOffer(): void {
    const { lender } = this.#options;
    const platforms = platformsOf(lentEntries(lender), lender.terms);
    if (isSame(platforms, this.#platforms)) return;
    this.#platforms = platforms;
    lender.log.info({ offer: describeOffer({ platforms }) }, 'offering');
    this.#sendOffer();
  }

  #onVerdict(verdict: wire.OfferVerdictCmd): void {
    const [phase, reason, message] = [verdict.phase, verdict.reason, verdict.message].map((text) =>
      printable(text, 300),
    );
    if (phase !== this.#verdict?.phase || message !== this.#verdict?.message)
      this.#options.lender.log.info({ phase, reason, message }, 'the borrower has answered');
    this.#verdict = Object.assign(verdict, { phase, reason, message });
    this.#heardAt = performance.now();
    this.#queue.add(KEY);
  }

  #onRefusal(reason: string): void {
    this.#refusedSince = reason === NOT_ENROLLED ? (this.#refusedSince ?? performance.now()) : undefined;
    if (this.#refusedSince === undefined) return;
    if (this.#isWithdrawing) this.#end('withdrawn');
    else if (performance.now() > this.#refusedSince + REFUSED_FOR_MS) this.#end('revoked');
  }

  /** Whether the borrower has been silent for so long that the offer has expired there too. */
  #hasExpired(): boolean {
    const now = performance.now();
    const validMs = RENEWALS * this.#options.intervalMs;
    const giveUpAt = this.#startedAt + WITHDRAWAL_MS[this.#verdict ? 'draining' : 'silent'];
    if (this.#isWithdrawing && now >= giveUpAt) this.#end('withdrawn unheard');
    for (const at of [this.#heardAt + validMs, giveUpAt]) if (at > now) this.#queue.addAfter(KEY, at - now);
    return now >= this.#heardAt + validMs;
  }

  async #reconcile(): Promise<void> {
    const { lender, identity } = this.#options;
    this.#reviseOffer();
    const expired = {
      phase: 'Expired',
      reason: 'NoAnswer',
      message: 'the borrower has not answered',
      nodes: [],
    };
    const verdict = this.#hasExpired() ? expired : this.#verdict;
    if (!verdict) return;
    const { phase, reason, message, nodes } = verdict;
    const entry = {
      percent: lender.terms.percent,
      borrower: identity.file.enrolled?.url ?? '',
      phase,
      reason,
      message,
    };
    if (nodes.length > 0) await this.#hosting.serve(nodes);
    else await this.#hosting.clear();
    if (JSON.stringify(entry) !== this.#entered) await recordAllocation(lender.client, lender.terms, entry);
    this.#entered = JSON.stringify(entry);
  }
}
