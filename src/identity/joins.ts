import { createHash, timingSafeEqual } from 'node:crypto';
import type { KubeClient } from '../kube/client.ts';
import { ApiError, CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { EventRecorder } from '../kube/events.ts';
import { Grouping } from '../kube/grouping.ts';
import { keyOf } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import type { Watched } from '../kube/watched.ts';
import { Turns } from '../protocol/turns.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { JoinToken } from '../resources/join-token.ts';
import { API_VERSION, GROUP } from '../resources/names.ts';
import { withSecondLooks } from './logins.ts';
import { registerDevice } from './registration.ts';
import { TokenRefused, TokenUses, unknownToken, USED_UP, usedUp } from './token-uses.ts';

/** On an EdgeDevice: the token that it joined with, so that all of a leaked token's devices can be found. */
const JOIN_TOKEN_LABEL = `${GROUP}/join-token`;
const SUFFIX_LENGTHS = [5, 10, 20];

export interface JoinsOptions {
  client: KubeClient;
  events: EventRecorder;
  devices: Watched<EdgeDevice>;
  tokens: Watched<JoinToken>;
  /** By a Node of any kind, or by a device that is about to have one. */
  isNodeNameTaken: (name: string) => boolean;
}

export function hashOfSecret(secret: Uint8Array): string {
  return `sha256:${createHash('sha256').update(secret).digest('hex')}`;
}

/** The name, and then the name with ever more of the key's fingerprint. */
function candidates(name: string, key: string): string[] {
  const suffixed = (length: number): string =>
    `${name.slice(0, 62 - length).replace(/[-.]+$/, '')}-${key.slice(-length)}`;
  return [name, ...SUFFIX_LENGTHS.map(suffixed)];
}

/** Turns a token and a key into an EdgeDevice that lets the key in. Each step may be repeated. */
export class Joins {
  readonly #options: JoinsOptions;
  readonly #uses: TokenUses;
  readonly #byKey = new Grouping<EdgeDevice>();
  readonly #turns = new Turns();

  constructor(options: JoinsOptions) {
    this.#options = options;
    this.#uses = new TokenUses(options.client);
    options.devices.onChange((current, previous) => {
      for (const key of previous?.spec.auth.publicKeys ?? []) this.#byKey.delete(key, previous as EdgeDevice);
      for (const key of current?.spec.auth.publicKeys ?? []) this.#byKey.add(key, current as EdgeDevice);
    });
  }

  /** From the watch, so that a wrong token costs the API server nothing. Rejects with TokenRefused. */
  async tokenFor(id: string, secret: Uint8Array): Promise<JoinToken> {
    const token = await withSecondLooks(() => this.#options.tokens.get(id), Boolean);
    if (!token || !timingSafeEqual(Buffer.from(token.spec.secretHash), Buffer.from(hashOfSecret(secret))))
      throw unknownToken();
    if (!(Date.now() < Date.parse(token.spec.expires)))
      throw new TokenRefused('TokenExpired', `the token expired at ${token.spec.expires}`);
    return token;
  }

  /** `key` is a fingerprint. Rejects with TokenRefused, or with what the API server says. */
  async join(token: JoinToken, key: string, name: string): Promise<EdgeDevice> {
    try {
      return await this.#turns.take(() => this.#join(token, key, name), key);
    } catch (error) {
      // The last use may have been this key's own, on a replica whose news has yet to reach us.
      const isUsedUp = error instanceof TokenRefused && error.reason === USED_UP;
      const joined = isUsedUp && (await withSecondLooks(() => this.#joinedWith(token, key), Boolean));
      if (joined) return joined;
      throw error;
    }
  }

  #joinedWith({ metadata: { namespace, name } }: JoinToken, key: string): EdgeDevice | undefined {
    return [...this.#byKey.get(key)].find(
      ({ metadata }) => metadata.namespace === namespace && metadata.labels?.[JOIN_TOKEN_LABEL] === name,
    );
  }

  async #join(token: JoinToken, key: string, name: string): Promise<EdgeDevice> {
    const joined = this.#joinedWith(token, key);
    const { used = 0, joining = [] } = token.status ?? {};
    const isPending = joining.some((each) => each.key === key);
    if (joined && !isPending) return joined;
    // A spent token that has leaked must cost the API server nothing.
    if (used >= token.spec.uses && !isPending) throw usedUp(token);
    const device =
      joined ??
      (await (
        token.spec.replaces ? this.#replace(token, token.spec.replaces, key) : this.#create(token, key, name)
      ).catch((error: unknown) => this.#noteFailure(token, error)));
    await this.#uses.complete(token, key);
    return this.#options.devices.remember(device);
  }

  /** A tenant cannot read the gateway's log, and a quota is the tenant's to mend. */
  #noteFailure({ metadata: { namespace, name, uid } }: JoinToken, error: unknown): never {
    const subject = { apiVersion: API_VERSION, kind: 'JoinToken', namespace, name, uid };
    if (error instanceof ApiError)
      this.#options.events.record(subject, { type: 'Warning', reason: 'JoinFailed', message: error.message });
    throw error;
  }

  #get(namespace: string, name: string): Promise<EdgeDevice | undefined> {
    return ignoring(
      [NOT_FOUND],
      this.#options.client.get<EdgeDevice>(pathOf('edgedevices', { namespace, name })),
    );
  }

  async #create(token: JoinToken, key: string, wanted: string): Promise<EdgeDevice> {
    const { client, devices, isNodeNameTaken } = this.#options;
    const { namespace } = token.metadata;
    const { labels, manualApproval: awaitingApproval } = token.spec;
    const taken = new Set<string>();
    const choose = (held: string | undefined, reserved: string[]): string => {
      const isFree = (name: string): boolean => {
        const holder = devices.get(keyOf({ metadata: { namespace, name } }));
        return (
          !taken.has(name) && !reserved.includes(name) && (holder?.spec.auth.publicKeys.includes(key) ?? true)
        );
      };
      const name = held && !taken.has(held) ? held : candidates(wanted, key).find(isFree);
      if (!name) throw new TokenRefused('NameTaken', `the name "${wanted}" is taken; choose another`);
      return name;
    };
    for (;;) {
      const name = await this.#uses.claim(token, key, choose);
      const nodeName = candidates(name, key).find((each) => !isNodeNameTaken(each));
      const spec = {
        ...token.spec.device,
        peer: token.spec.peer,
        auth: { publicKeys: [key] },
        node: { labels },
        awaitingApproval,
        nodeName: nodeName === name ? undefined : nodeName,
      };
      const registration = { namespace, name, spec, labels: { [JOIN_TOKEN_LABEL]: token.metadata.name } };
      const device =
        (await ignoring([CONFLICT], registerDevice(client, registration))) ??
        (await this.#get(namespace, name));
      if (device?.spec.auth.publicKeys.includes(key)) return device;
      taken.add(name);
    }
  }

  async #replace(token: JoinToken, name: string, key: string): Promise<EdgeDevice> {
    const { namespace } = token.metadata;
    const old = await this.#get(namespace, name);
    if (!old)
      throw new TokenRefused(
        'NoSuchDevice',
        `the token is for replacing ${namespace}/${name}, which does not exist`,
      );
    await this.#uses.claim(token, key, () => name);
    const { labels, manualApproval, device } = token.spec;
    // New hardware has nothing installed.
    const install = old.spec.install && {
      ...(device?.install ?? old.spec.install),
      attempt: old.spec.install.attempt + 1,
    };
    return this.#options.client.patch(pathOf('edgedevices', { namespace, name }), 'merge', {
      metadata: { labels: { [JOIN_TOKEN_LABEL]: token.metadata.name } },
      spec: {
        ...device,
        ...(install && { install: { command: null, image: null, podTemplate: null, ...install } }),
        auth: { publicKeys: [key], passwordHashes: [] },
        node: { labels },
        awaitingApproval: manualApproval,
      },
    });
  }
}
