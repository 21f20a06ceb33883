import type { Pod } from '../../../kube/objects.ts';
import type { Command } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import type { PodReport } from '../../../dialects/motelet/pod-reports.ts';
import { joined, SharedBytes } from '../../../dialects/motelet/shared-bytes.ts';
import { MAX_SLICE_BYTES } from '../../../protocol/blocks.ts';
import { CmdKind, decodeBody, encodeBody, wire } from '../../../protocol/envelope.ts';
import { hex, shortHash } from '../../../protocol/pod-hashes.ts';
import { changeFrom, MAX_SPEC } from '../../../protocol/spec-change.ts';
import type { RunContext } from '../run/pod-run.ts';
import { offeredServices } from '../services/listed-services.ts';
import { Carrier, carrierOf } from './carrier.ts';
import type { PodStatusCache } from './pod-status-cache.ts';
import { resolvePod } from './pod-spec.ts';
import { Tokens } from './tokens.ts';
import { DeviceError } from '../../../session/errors.ts';

/** A smaller one is sent whole, and not kept. */
const LARGE_SPEC = 2048;
/** A change in more places than this would not fit one packet, as a carrier's must. */
const MAX_PIECES = 256;
/** A transfer that takes longer than this gets an Event. */
const SLOW_MS = 10_000;
/** Before a large spec that the device has refused is offered again, as each try costs the link. */
const RETRY_MS = { first: 5000, longest: 300_000 };

interface Spec {
  hash: string;
  bytes: SharedBytes;
}

/** The last large spec that was due, and its command for as long as the base of that is the same. */
interface Due {
  spec: Spec;
  key?: string;
  command?: Command;
  refusal?: { message: string; delayMs: number; retryAt: number };
}

/** The large specs that each device holds, by pod UID. Another can be sent as a change to any of them. */
const specsByDevice = new WeakMap<PodStatusCache, Map<string, Spec>>();

/** Keeps the spec that a device holds of one pod equal to the cluster's, in the fewest bytes. */
export class SpecDelivery {
  readonly #uid: string;
  readonly #held: PodStatusCache;
  readonly #context: RunContext;
  readonly #tokens: Tokens;
  #due: Due | undefined;

  constructor(uid: string, held: PodStatusCache, context: RunContext) {
    this.#uid = uid;
    this.#held = held;
    this.#context = context;
    this.#tokens = new Tokens(context.client, (delayMs) => context.wake(delayMs));
  }

  /** The POD_PUT that is due, if any, or why the pod cannot be sent. `again` is that of PodPutCmd. */
  async commandFor(
    pod: Pod,
    report: PodReport | undefined,
    again: boolean,
  ): Promise<Command | string | undefined> {
    const sources = this.#context.sources(pod);
    const bytes = await resolvePod(sources, this.#tokens, await offeredServices(sources));
    if (bytes.length > MAX_SPEC) return `with its environment and files the pod is over ${MAX_SPEC} bytes`;
    const hash = shortHash(bytes);
    const isHeld = report?.specHash === hash;
    if (bytes.length <= LARGE_SPEC)
      return isHeld
        ? undefined
        : { kind: CmdKind.POD_PUT, payload: encodeBody(wire.PodPutCmd, { spec: bytes, again }) };
    if (this.#due?.spec.hash !== hash) this.#due = { spec: { hash, bytes: new SharedBytes(bytes) } };
    const { spec } = this.#due;
    if (!isHeld) return this.#standingRefusal(this.#due) ?? this.#largeCommand(this.#due, again);
    this.#due = { spec };
    this.#dropCarrier();
    specsByDevice.set(this.#held, this.#specs.set(this.#uid, spec));
    return undefined;
  }

  /** Resolves once the device's answer is in its reports. */
  async send(link: Link, command: Command): Promise<void> {
    const size = command.payload?.length ?? 0;
    const message = `Still sending the pod to its device; with its files that is up to ${Math.ceil(size / 1024)} KiB`;
    const note = (): void => this.#context.note('Normal', { reason: 'Sending', message });
    const noting = size > MAX_SLICE_BYTES ? setTimeout(note, SLOW_MS) : undefined;
    try {
      const payload =
        size > MAX_SLICE_BYTES && !link.can('slices')
          ? await this.#carry(link, this.#carrierFor(link, command), command.signal)
          : command.payload;
      await this.#held.send(link, this.#uid, { ...command, payload });
    } catch (error) {
      if (error instanceof DeviceError) this.#noteRefusal(command, error.message);
      throw error;
    } finally {
      clearTimeout(noting);
      // A lost link leaves it there, to be filled further on the next.
      if (link.channel.isOpen) this.#dropCarrier();
    }
  }

  dispose(): void {
    this.#specs.delete(this.#uid);
  }

  get #specs(): Map<string, Spec> {
    return specsByDevice.get(this.#held) ?? new Map<string, Spec>();
  }

  #noteRefusal({ payload }: Command, message: string): void {
    const due = this.#due;
    if (!due?.command || due.command.payload !== payload) return;
    const delayMs = Math.min(2 * (due.refusal?.delayMs ?? 0) || RETRY_MS.first, RETRY_MS.longest);
    due.refusal = { message, delayMs, retryAt: performance.now() + delayMs };
  }

  #standingRefusal({ refusal }: Due): string | undefined {
    const waitMs = (refusal?.retryAt ?? 0) - performance.now();
    if (waitMs <= 0) return undefined;
    this.#context.wake(waitMs);
    return refusal?.message;
  }

  #largeCommand(due: Due, again: boolean): Command {
    const base = this.#baseFor(due.spec);
    const key = `${base?.hash} ${again}`;
    if (due.command && due.key === key) return due.command;
    const spec = joined(due.spec.bytes);
    const change = base && changeFrom(joined(base.bytes), spec);
    const fits = change && (this.#held.link?.can('slices') || (change.pieces?.length ?? 0) <= MAX_PIECES);
    const payload = new SharedBytes(encodeBody(wire.PodPutCmd, { ...(fits ? change : { spec }), again }));
    due.key = key;
    return (due.command = { kind: CmdKind.POD_PUT, payload });
  }

  /** Its own earlier spec, or else that of the pod with which it shares most, such as a ConfigMap. */
  #baseFor({ bytes }: Spec): Spec | undefined {
    const usable = [...this.#specs].filter(([uid, { hash }]) => {
      const report = this.#held.reports.get(uid);
      return report?.specHash === hash && !report.finished && report.stopGraceSeconds === undefined;
    });
    const ranked = usable.map(([uid, spec]) => ({
      spec,
      shared: bytes.overlapWith(spec.bytes) + (uid === this.#uid ? LARGE_SPEC : 0),
    }));
    return ranked.filter(({ shared }) => shared >= LARGE_SPEC).sort((a, b) => b.shared - a.shared)[0]?.spec;
  }

  #dropCarrier(): void {
    if (this.#held.reports.has(carrierOf(this.#uid))) this.#held.drop(carrierOf(this.#uid));
  }

  #carrierFor(link: Link, { payload = Buffer.alloc(0) }: Command): Carrier {
    const { baseHash, pieces, spec, again } = decodeBody(wire.PodPutCmd, joined(payload));
    const base = [...this.#specs.values()].find(({ hash }) => hash === hex(baseHash));
    // It must be a kind of pod that the device's owner allows, and one with no container would count as finished.
    const sandbox = link.agent?.allow.includes('host') ? undefined : {};
    const put = { baseHash: baseHash.length > 0 ? baseHash : undefined, pieces, spec, again };
    return new Carrier(
      { uid: carrierOf(this.#uid), sandbox, containers: [{ name: 'carrier' }] },
      put,
      base && joined(base.bytes),
    );
  }

  /** Fills the carrier, and resolves to the payload that makes the pod of it. */
  async #carry(link: Link, carrier: Carrier, signal: AbortSignal | undefined): Promise<Uint8Array> {
    const uid = carrierOf(this.#uid);
    const heldHash = (): string | undefined => this.#held.reports.get(uid)?.specHash;
    for (let put; (put = carrier.next(heldHash(), link.channel.outbox.chunkSize));) {
      const before = heldHash();
      await this.#held.send(link, uid, {
        kind: CmdKind.POD_PUT,
        payload: encodeBody(wire.PodPutCmd, put),
        signal,
      });
      if (!carrier.follows(heldHash(), before)) throw new Error('the device did not take a part of the pod');
    }
    return encodeBody(wire.PodPutCmd, carrier.last);
  }
}
