import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';

/** A kubelet may be some minor versions behind, so there is no hurry. */
const REFRESH_MS = 600_000;
const RETRY_MS = 5000;

interface ServerVersion {
  major: string;
  minor: string;
  emulationMajor?: string;
  emulationMinor?: string;
}

export interface KubeletVersionOptions {
  client: Pick<KubeClient, 'get'>;
  /** Motelet's own. */
  release: string;
  changed: () => void;
  log: Logger;
  refreshMs?: number;
}

/** The version that our Nodes give for their kubelet. It follows the API server's, so no check of skew stops at them. */
export class KubeletVersion {
  /** Undefined until the API server has answered. */
  current: string | undefined;
  readonly #options: KubeletVersionOptions;

  constructor(options: KubeletVersionOptions) {
    this.#options = options;
  }

  /** Never rejects; what was known stays. */
  async refresh(signal?: AbortSignal): Promise<void> {
    const { client, release, changed, log } = this.#options;
    try {
      const server = await client.get<ServerVersion>('/version', undefined, signal);
      // Managed clusters say "34+".
      const major = Number.parseInt(server.emulationMajor || server.major);
      const minor = Number.parseInt(server.emulationMinor || server.minor);
      // As a pre-release of patch 0, it is newer than no API server of that minor version.
      const version = `v${major}.${minor}.0-motelet.${release}`;
      if (version === this.current) return;
      this.current = version;
      changed();
    } catch (error) {
      if (!signal?.aborted) log.warn({ error: messageOf(error) }, "cannot read the API server's version");
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    const { refreshMs = REFRESH_MS } = this.#options;
    while (!signal.aborted) {
      const waitMs = this.current ? refreshMs : Math.min(refreshMs, RETRY_MS);
      await sleep(waitMs, undefined, { signal }).catch(() => {});
      if (!signal.aborted) await this.refresh(signal);
    }
  }
}
