import { posix } from 'node:path';
import type { KubeClient } from '../../kube/client.ts';
import { FORBIDDEN, hasStatus, INVALID, NOT_FOUND } from '../../kube/errors.ts';
import type { Container, Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { ConfigError, type Sources } from '../environment.ts';
import { requestedTokenVolume } from '../support.ts';

const RENEW_AFTER = 0.8;
const RETRY_MS = 10_000;
/** The API server takes the default of 3,607 s as a wish for a token that lasts a year. */
const HOUR = { asked: 3607, meant: 3600 };

/** The service-account tokens that one pod has explicitly asked for, with the files that go beside them. */
export class TokenFiles {
  readonly #client: KubeClient;
  readonly #wake: (delayMs: number) => void;
  readonly #tokens = new Map<string, { token: string; renewAt: number }>();

  constructor(client: KubeClient, wake: (delayMs: number) => void) {
    this.#client = client;
    this.#wake = wake;
  }

  async of({ volumeMounts = [] }: Container, { pod, read }: Sources): Promise<Record<string, Uint8Array>> {
    const files: Record<string, Uint8Array> = {};
    for (const { name, mountPath } of volumeMounts) {
      const add = (path: string, text = ''): unknown =>
        (files[posix.join(mountPath, path)] = Buffer.from(text));
      for (const { serviceAccountToken: asked, configMap, downwardAPI } of requestedTokenVolume(pod, name) ??
        []) {
        if (asked) add(asked.path, await this.#token(pod, asked));
        const data = configMap && (await read('ConfigMap', configMap.name ?? ''));
        configMap?.items?.forEach(({ key, path }) => add(path, data?.get(key)));
        downwardAPI?.items?.forEach(({ path }) => add(path, pod.metadata.namespace));
      }
    }
    return files;
  }

  async #token(
    pod: Pod,
    { audience, expirationSeconds }: { audience?: string; expirationSeconds?: number },
  ): Promise<string> {
    const key = `${audience} ${expirationSeconds}`;
    let held = this.#tokens.get(key);
    if (!held || held.renewAt <= Date.now()) {
      held = await this.#request(
        pod,
        audience,
        expirationSeconds === HOUR.asked ? HOUR.meant : expirationSeconds,
      );
      this.#tokens.set(key, held);
    }
    this.#wake(held.renewAt - Date.now());
    return held.token;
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
