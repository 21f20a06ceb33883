import { createHash, timingSafeEqual } from 'node:crypto';
import type { KubeClient } from '../kube/client.ts';
import { ApiError, CONFLICT, ignoring } from '../kube/errors.ts';
import type { EventRecorder } from '../kube/events.ts';
import { Indexer } from '../kube/indexer.ts';
import { keyOf } from '../kube/objects.ts';
import { withOverrides } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import type { Informer } from '../kube/informer.ts';
import { KeyedMutex } from '../protocol/keyed-mutex.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { JOIN_TOKEN_LABEL, type JoinToken } from '../resources/join-token.ts';
import { API_VERSION, unshadowingName } from '../resources/names.ts';
import { keyCredential } from './credentials.ts';
import { withSecondLooks } from './logins.ts';
import { deviceRecordName, readDevice, type Records } from './records.ts';
import { registerDevice } from './registration.ts';
import { replacementPatch } from './replacement.ts';
import { TokenRefused, TokenUses, unknownToken, USED_UP, usedUp } from './token-uses.ts';

const SUFFIX_LENGTHS = [5, 10, 20];

export interface JoinsOptions {
  client: KubeClient;
  events: EventRecorder;
  devices: Informer<EdgeDevice>;
  tokens: Informer<JoinToken>;
  records: Records;
  /** By a Node of any kind, or by a device that is about to have one. */
  isNodeNameTaken: (name: string) => boolean;
}

const keyRevoked = (): TokenRefused =>
  new TokenRefused('KeyRevoked', 'that key was revoked; join with a new one');

export function hashOfSecret(secret: Uint8Array): string {
  return `sha256:${createHash('sha256').update(secret).digest('hex')}`;
}

/** The name, and then the name with ever more of the key's fingerprint. */
function candidates(name: string, key: string): string[] {
  const suffixed = (length: number): string =>
    `${name.slice(0, 62 - length).replace(/[-.]+$/, '')}-${key.slice(-length)}`;
  return [name, ...SUFFIX_LENGTHS.map(suffixed)];
}

/** KeyedMutex a token and a key into an EdgeDevice that lets the key in. Each step may be repeated. */
export class Joins {
  readonly #options: JoinsOptions;
  readonly #uses: TokenUses;
  readonly #byKey = new Indexer<EdgeDevice>();
  readonly #mutex = new KeyedMutex();

  constructor(options: JoinsOptions) {
    this.#options = options;
    this.#uses = new TokenUses(options.client, options.records);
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
      return await this.#mutex.take(() => this.#join(token, key, name), key);
    } catch (error) {
      // The last use may have been this key's own, on a replica whose news has yet to reach us.
      const isUsedUp = error instanceof TokenRefused && error.reason === USED_UP;
      const joined = isUsedUp && (await withSecondLooks(() => this.#joinedWith(token, key), Boolean));
      if (joined) return joined;
      throw error;
    }
  }

  #joinedWith({ metadata: { namespace, name }, spec }: JoinToken, key: string): EdgeDevice | undefined {
    const { devices, records } = this.#options;
    const replaced = spec.replaces ? devices.get(`${namespace}/${spec.replaces}`) : undefined;
    if (replaced) return records.of(replaced).granted.includes(keyCredential(key)) ? replaced : undefined;
    return [...this.#byKey.get(key)].find(
      ({ metadata }) => metadata.namespace === namespace && metadata.labels?.[JOIN_TOKEN_LABEL] === name,
    );
  }

  async #join(token: JoinToken, key: string, name: string): Promise<EdgeDevice> {
    const joined = this.#joinedWith(token, key);
    const used = this.#options.records.usesOf(token);
    const { joining = [] } = token.status ?? {};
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

  /** A tenant cannot read the gateway's log, and a quota is the tenant's to fix. */
  #noteFailure({ metadata: { namespace, name, uid } }: JoinToken, error: unknown): never {
    const subject = { apiVersion: API_VERSION, kind: 'JoinToken', namespace, name, uid };
    if (error instanceof ApiError)
      this.#options.events.record(subject, { type: 'Warning', reason: 'JoinFailed', message: error.message });
    throw error;
  }

  async #create(token: JoinToken, key: string, wanted: string): Promise<EdgeDevice> {
    const { client, devices, records, isNodeNameTaken } = this.#options;
    const { namespace } = token.metadata;
    const { labels, manualApproval } = token.spec;
    const taken = new Set<string>();
    const choose = (ownName: string | undefined, reserved: string[]): string => {
      const isFree = (name: string): boolean => {
        const holder = devices.get(keyOf({ metadata: { namespace, name } }));
        const revoked = records.get(deviceRecordName({ metadata: { namespace, name } }))?.spec.device
          ?.revoked;
        if (revoked?.includes(keyCredential(key))) throw keyRevoked();
        return (
          !taken.has(name) && !reserved.includes(name) && (holder?.spec.auth.publicKeys.includes(key) ?? true)
        );
      };
      const name = ownName && !taken.has(ownName) ? ownName : candidates(wanted, key).find(isFree);
      if (!name) throw new TokenRefused('NameTaken', `the name "${wanted}" is taken; choose another`);
      return name;
    };
    for (;;) {
      const name = await this.#uses.claim(token, key, choose);
      const nodeName = candidates(name, key).find((each) => !isNodeNameTaken(unshadowingName(each)));
      const spec = {
        ...token.spec.device,
        peer: token.spec.peer,
        auth: { publicKeys: [key] },
        node: { labels },
        awaitingApproval: manualApproval || undefined,
        nodeName: nodeName === name ? undefined : nodeName,
      };
      const registration = { namespace, name, spec, labels: { [JOIN_TOKEN_LABEL]: token.metadata.name } };
      const device =
        (await ignoring([CONFLICT], registerDevice(client, registration))) ??
        (await readDevice(client, { namespace, name }));
      if (device?.spec.auth.publicKeys.includes(key)) return device;
      taken.add(name);
    }
  }

  async #replace(token: JoinToken, name: string, key: string): Promise<EdgeDevice> {
    const { client, records } = this.#options;
    const { namespace } = token.metadata;
    for (;;) {
      const old = await readDevice(client, { namespace, name });
      if (!old)
        throw new TokenRefused(
          'NoSuchDevice',
          `the token is for replacing ${namespace}/${name}, which does not exist`,
        );
      if (records.of(old).revoked.includes(keyCredential(key))) throw keyRevoked();
      await this.#uses.claim(token, key, () => name);
      const patch = replacementPatch(old, token, key);
      const device = await ignoring(
        [CONFLICT],
        client.patch<EdgeDevice>(pathOf('edgedevices', old.metadata), 'merge', patch),
      );
      if (!device) continue;
      await records.update(device);
      return withOverrides(device);
    }
  }
}
