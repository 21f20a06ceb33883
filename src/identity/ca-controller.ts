import type { KubeClient } from '../kube/client.ts';
import { isSame } from '../kube/difference.ts';
import { CONFLICT, FORBIDDEN, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Informer } from '../kube/informer.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import { CA_NAME, caSecret, newCa, PUBLISHED_KEY, readCa } from './ca-secret.ts';
import { CertificateAuthority } from './ca.ts';

/** The operator must act; trying again will not help. */
class CaError extends Error {}

/** Follows the CA's Secret, makes it if there is none, and publishes its public part for `token create`. */
export class CaController {
  /** A Secret that is deleted or spoilt leaves the last good one in use. */
  current: CertificateAuthority | undefined;
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #where: { namespace: string; name: string };
  readonly #listeners: (() => void)[] = [];

  constructor(client: KubeClient, namespace: string, log: Logger) {
    this.#client = client;
    this.#log = log;
    this.#where = { namespace, name: CA_NAME };
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  async run(signal: AbortSignal): Promise<void> {
    const reconcile = (): Promise<void> => this.sync();
    const queue = new WorkQueue({ name: 'authority', concurrency: 1, log: this.#log, reconcile });
    const watches = (['secrets', 'configmaps'] as const).map((resource) => {
      const path = pathOf(resource, { namespace: this.#where.namespace });
      const watched = new Informer(this.#client, this.#log, {
        path,
        query: { fieldSelector: `metadata.name=${CA_NAME}` },
        metadataOnly: true,
      });
      watched.onChange(() => queue.add(CA_NAME));
      return watched;
    });
    if (!this.current) queue.add(CA_NAME);
    // A look that is under way is not waited for: the API server may be away, and the next start looks again.
    await Promise.race([queue, ...watches].map((part) => part.run(signal)));
  }

  /** Calls must not overlap. */
  async sync(): Promise<void> {
    const { namespace } = this.#where;
    try {
      const ca = await this.#adopt((await this.#get('secrets')) ?? (await this.#create()));
      await this.#publish(ca);
    } catch (cause) {
      if (!hasStatus(cause, FORBIDDEN, NOT_FOUND)) throw cause;
      const advice = `give the gateway the Role of deploy/rbac.yaml in the namespace ${namespace}, or choose another with -n`;
      throw new CaError(`the gateway cannot keep its CA: ${cause.message}; ${advice}`, {
        cause,
      });
    }
  }

  #get(resource: 'secrets' | 'configmaps'): Promise<DataObject | undefined> {
    return ignoring([NOT_FOUND], this.#client.get<DataObject>(pathOf(resource, this.#where)));
  }

  async #create(): Promise<DataObject> {
    const { namespace } = this.#where;
    if (!this.current && (await this.#get('configmaps'))) {
      // Unless another replica has made both since we looked.
      const secret = await this.#get('secrets');
      if (secret) return secret;
      throw new CaError(
        `the Secret ${namespace}/${CA_NAME} is gone, and no device would trust another; restore it, or delete the ConfigMap of that name to start anew`,
      );
    }
    // The fleet depends on the one that we have, so its deletion is taken for a mistake.
    const stored = this.current?.stored ?? { ...(await newCa()), links: [], retired: [] };
    const create = (): Promise<DataObject | undefined> =>
      ignoring(
        [CONFLICT],
        this.#client.create<DataObject>(pathOf('secrets', { namespace }), {
          ...caSecret(stored),
          type: 'kubernetes.io/tls',
        }),
      );
    const created = await create().catch(async (error: unknown) => {
      if (!hasStatus(error, NOT_FOUND)) throw error;
      await ignoring(
        [CONFLICT],
        this.#client.create(pathOf('namespaces'), { metadata: { name: namespace } }),
      );
      return create();
    });
    if (created) this.#log.info(this.#where, this.current ? 'restored the CA' : 'made a CA');
    return created ?? this.#client.get(pathOf('secrets', this.#where));
  }

  async #adopt(secret: DataObject): Promise<CertificateAuthority> {
    try {
      const stored = readCa(secret);
      if (this.current && isSame(stored, this.current.stored)) return this.current;
      this.current = await CertificateAuthority.load(stored);
    } catch (cause) {
      const message = `the Secret ${this.#where.namespace}/${CA_NAME} is no CA: ${messageOf(cause)}`;
      throw new CaError(message, { cause });
    }
    for (const listener of this.#listeners) listener();
    return this.current;
  }

  async #publish(ca: CertificateAuthority): Promise<void> {
    const published = await this.#get('configmaps');
    if (ca.isIn(published?.data?.[PUBLISHED_KEY] ?? '')) return;
    const metadata = { name: CA_NAME, resourceVersion: published?.metadata.resourceVersion };
    const body = { metadata, data: { [PUBLISHED_KEY]: ca.anchor } };
    const write = published
      ? this.#client.replace(pathOf('configmaps', this.#where), body)
      : this.#client.create(pathOf('configmaps', { namespace: this.#where.namespace }), body);
    // Another replica was first, and the watch will have us look again.
    await ignoring([CONFLICT], write);
  }
}
