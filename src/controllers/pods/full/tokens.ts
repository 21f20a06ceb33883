import type { KubeClient } from '../../../kube/client.ts';
import { FORBIDDEN, hasStatus, INVALID, NOT_FOUND } from '../../../kube/errors.ts';
import type { Pod } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { ConfigError } from '../spec/environment.ts';

const RENEW_AFTER = 0.8;
const RETRY_MS = 10_000;
/** The API server takes the default of 3,607 s as a wish for a token that lasts a year. */
const HOUR = { asked: 3607, meant: 3600 };

/** The service-account tokens that one pod has explicitly asked for. */
export class Tokens {
  readonly #client: KubeClient;
  readonly #wake: (delayMs: number) => void;
  readonly #tokens = new Map<string, { token: string; renewAt: number }>();

  constructor(client: KubeClient, wake: (delayMs: number) => void) {
    this.#client = client;
    this.#wake = wake;
  }

  async of(
    pod: Pod,
    { audience, expirationSeconds }: { audience?: string; expirationSeconds?: number },
  ): Promise<string> {
    const key = `${audience} ${expirationSeconds}`;
    let cached = this.#tokens.get(key);
    if (!cached || cached.renewAt <= Date.now()) {
      cached = await this.#request(
        pod,
        audience,
        expirationSeconds === HOUR.asked ? HOUR.meant : expirationSeconds,
      );
      this.#tokens.set(key, cached);
    }
    this.#wake(cached.renewAt - Date.now());
    return cached.token;
  }

  async #request(
    { metadata, spec }: Pod,
    audience?: string,
    expirationSeconds?: number,
  ): Promise<{ token: string; renewAt: number }> {
    const path = pathOf(
      'serviceaccounts',
      { namespace: metadata.namespace, name: spec.serviceAccountName ?? 'default' },
      'token',
    );
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: metadata.uid };
    try {
      const { status } = await this.#client.create<{
        status: { token: string; expirationTimestamp: string };
      }>(path, {
        spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef },
      });
      const lifeMs = Math.max(Date.parse(status.expirationTimestamp) - Date.now(), 60_000);
      return { token: status.token, renewAt: Date.now() + lifeMs * RENEW_AFTER };
    } catch (error) {
      if (!hasStatus(error, FORBIDDEN, NOT_FOUND, INVALID)) throw error;
      this.#wake(RETRY_MS);
      throw new ConfigError(`no service-account token: ${error.message}`);
    }
  }
}
