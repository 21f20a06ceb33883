import type { Pod } from '../../kube/objects.ts';
import type { Command } from '../../link/channel.ts';
import type { PodReport } from '../../link/pod-reports.ts';
import { CmdKind, encodeBody, wire } from '../../protocol/envelope.ts';
import { shortHash } from '../../protocol/pod-hashes.ts';
import { changeFrom, LARGEST_SPEC } from '../../protocol/spec-change.ts';
import type { RunContext } from '../pod-run.ts';
import { offeredServices } from '../services/listed-services.ts';
import { resolvePod } from './pod-spec.ts';
import { Tokens } from './tokens.ts';

/** A smaller one is sent whole, and not kept. */
const LARGE_SPEC = 2048;

/** Keeps the spec that a device holds of one pod equal to the cluster's, in the fewest bytes. */
export class SpecDelivery {
  readonly #context: RunContext;
  readonly #tokens: Tokens;
  /** A large spec that the device holds, so that a change to it can be sent alone. */
  #base: { hash: string; spec: Uint8Array } | undefined;

  constructor(context: RunContext) {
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
    const spec = await resolvePod(sources, this.#tokens, await offeredServices(sources));
    if (spec.length > LARGEST_SPEC)
      return `with its environment and files the pod is over ${LARGEST_SPEC} bytes`;
    const hash = shortHash(spec);
    if (report?.specHash === hash) {
      this.#base = spec.length > LARGE_SPEC ? { hash, spec } : undefined;
      return undefined;
    }
    const base = this.#base?.hash === report?.specHash ? this.#base?.spec : undefined;
    return {
      kind: CmdKind.POD_PUT,
      payload: encodeBody(wire.PodPutCmd, base ? changeFrom(base, spec) : { spec, again }),
    };
  }
}
