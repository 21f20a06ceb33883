import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { UplinkOptions } from '../../devices/client/uplink.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import type { wire } from '../protocol/envelope.ts';
import { ARCHITECTURE_PATTERN } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import { GUEST_LABEL } from '../resources/names.ts';
import type { LenderContext } from './lender-context.ts';
import { GUESTS_DIRECTORY, LentNode } from './lent-node.ts';
import { GuestNamespace } from './guest-namespace.ts';

type WantedNode = wire.OfferVerdictCmd.Node.$Properties;

export interface HostingOptions {
  lender: LenderContext;
  stateDirectory: string;
  version: string;
  platforms: () => Platform[];
  uplinkFor: (node: WantedNode) => UplinkOptions;
}

/** Keeps what the borrower's verdict calls for: the guests' namespace, and a LentNode for each architecture. Calls must not overlap. */
export class Hosting {
  readonly #options: HostingOptions;
  readonly #guestNamespace: GuestNamespace;
  readonly #nodes = new Map<string, LentNode>();
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>[] = [];

  constructor(options: HostingOptions) {
    this.#options = options;
    this.#guestNamespace = new GuestNamespace(options.lender);
  }

  /** Guests that were there before a restart are looked after whether or not the borrower can be reached. */
  resume(): void {
    const directory = join(this.#options.stateDirectory, GUESTS_DIRECTORY);
    for (const name of existsSync(directory) ? readdirSync(directory) : [])
      if (ARCHITECTURE_PATTERN.test(name)) this.#nodeFor(name);
  }

  async serve(wanted: WantedNode[]): Promise<void> {
    const { lender, platforms, uplinkFor } = this.#options;
    // A withdrawal need not repeat the flags, and must not change the terms.
    if (lender.terms.percent > 0) await this.#guestNamespace.open(platforms());
    await this.#dismiss(wanted);
    for (const node of wanted) {
      const { architecture = '', device = '' } = node;
      const isKnown =
        this.#nodes.has(architecture) || platforms().some((each) => each.architecture === architecture);
      if (isKnown) await this.#nodeFor(architecture).connectAs(device, uplinkFor(node));
    }
    await this.#removeStrays();
  }

  /** Ends every guest. Resolves to whether nothing is left. */
  async clear(): Promise<boolean> {
    await this.#dismiss([]);
    return this.#guestNamespace.close();
  }

  /** Guests run on. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([...[...this.#nodes.values()].map((node) => node.disconnect()), ...this.#running]);
  }

  async #dismiss(wanted: WantedNode[]): Promise<void> {
    for (const [architecture, node] of this.#nodes) {
      if (wanted.some((each) => each.architecture === architecture)) continue;
      await node.disconnect();
      node.guests.dropAll();
    }
  }

  /** Those whose record was lost. */
  async #removeStrays(): Promise<void> {
    const { guestPods, client } = this.#options.lender;
    for (const { metadata } of guestPods.values()) {
      const isKnown = [...this.#nodes.values()].some(({ guests }) => guests.has(metadata.name));
      if (!isKnown && metadata.labels?.[GUEST_LABEL] && !metadata.deletionTimestamp)
        await ignoring(
          [NOT_FOUND],
          client.delete(pathOf('pods', metadata), { preconditions: { uid: metadata.uid } }),
        );
    }
  }

  #nodeFor(architecture: string): LentNode {
    const known = this.#nodes.get(architecture);
    if (known) return known;
    const platform = (): Platform | undefined =>
      this.#options.platforms().find((each) => each.architecture === architecture);
    const node = new LentNode({ ...this.#options, architecture, platform });
    this.#nodes.set(architecture, node);
    this.#running.push(node.guests.run(this.#stopping.signal));
    return node;
  }
}
