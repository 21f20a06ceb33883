import { allEnded } from '../kube/all-ended.ts';
import { isSame } from '../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf, type KubeObject } from '../kube/objects.ts';
import { specPatch } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import type { AllowedFeature } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { DEVICE_NAMESPACES_ANNOTATION, MANAGED_BY_LABEL } from '../resources/names.ts';
import { MILLI, parseQuantity } from '../resources/quantity.ts';
import type { LenderContext } from './lender-context.ts';
import { isLent } from './offer.ts';

const QUOTA = 'offer';
const BEYOND_BASELINE: AllowedFeature[] = ['host', 'host-network', 'host-path', 'privileged'];

function quotaFor(platforms: Platform[]): Record<string, string> {
  const totals = new Map([['pods', 0n]]);
  for (const [name, text] of platforms.flatMap(({ resources }) => Object.entries(resources))) {
    const key = name === 'pods' ? name : `requests.${name}`;
    totals.set(key, (totals.get(key) ?? 0n) + parseQuantity(text));
  }
  return Object.fromEntries([...totals].map(([key, amount]) => [key, `${amount / MILLI}m`]));
}

/** What guests need in the lender's cluster: their namespace, its quota, and the consent of the devices. */
export class GuestNamespace {
  readonly #lender: LenderContext;

  constructor(lender: LenderContext) {
    this.#lender = lender;
  }

  /** Safe to repeat. Rejects while an earlier namespace is still being deleted. */
  async open(platforms: Platform[]): Promise<void> {
    await this.#makeNamespace();
    await this.#setQuota(quotaFor(platforms));
    await this.#setConsent(true);
  }

  /** Deleting the namespace ends every guest. Resolves to whether it has gone. */
  async close(): Promise<boolean> {
    const current = await this.#namespace();
    if (current && !current.metadata.deletionTimestamp)
      await ignoring([NOT_FOUND], this.#lender.client.delete(pathOf('namespaces', current.metadata)));
    await this.#setConsent(false);
    return current === undefined;
  }

  #namespace(): Promise<KubeObject | undefined> {
    const { client, terms } = this.#lender;
    return ignoring(
      [NOT_FOUND],
      client.get<KubeObject>(pathOf('namespaces', { name: terms.guestNamespace })),
    );
  }

  async #makeNamespace(): Promise<void> {
    const { client, terms } = this.#lender;
    const level = terms.allow.some((feature) => BEYOND_BASELINE.includes(feature))
      ? 'privileged'
      : 'baseline';
    const metadata = {
      name: terms.guestNamespace,
      labels: { [MANAGED_BY_LABEL]: 'motelet-share', 'pod-security.kubernetes.io/enforce': level },
      annotations: { [DEVICE_NAMESPACES_ANNOTATION]: terms.namespace },
    };
    const current = await this.#namespace();
    if (current?.metadata.deletionTimestamp)
      throw new Error(`namespace ${metadata.name} is still being deleted`);
    const has = (field: 'labels' | 'annotations'): boolean =>
      isSame({ ...current?.metadata[field], ...metadata[field] }, current?.metadata[field]);
    if (!current) await client.create(pathOf('namespaces'), { metadata });
    else if (!has('labels') || !has('annotations'))
      await client.patch(pathOf('namespaces', metadata), 'merge', { metadata });
  }

  async #setQuota(hard: Record<string, string>): Promise<void> {
    const { client, terms } = this.#lender;
    const namespace = terms.guestNamespace;
    const path = pathOf('resourcequotas', { namespace, name: QUOTA });
    const current = await ignoring(
      [NOT_FOUND],
      client.get<KubeObject & { spec: { hard?: Record<string, string> } }>(path),
    );
    // The API server rewrites a quantity in its shortest form.
    const amounts = (list: Record<string, string> = {}): object =>
      Object.fromEntries(Object.entries(list).map(([name, text]) => [name, parseQuantity(text)]));
    if (!current)
      await client.create(pathOf('resourcequotas', { namespace }), {
        metadata: { name: QUOTA },
        spec: { hard },
      });
    else if (!isSame(amounts(hard), amounts(current.spec.hard)))
      await client.replace(path, { ...current, spec: { hard } });
  }

  async #setConsent(isOpen: boolean): Promise<void> {
    const { devices, store, terms, client } = this.#lender;
    const lists = ({ spec }: EdgeDevice): boolean =>
      spec.pod.allowedNamespaces.includes(terms.guestNamespace);
    const wrong = [...devices.values()].filter(
      (device) => lists(device) !== (isOpen && isLent(terms, store.get(keyOf(device)))),
    );
    const writes = wrong.map(async (device) => {
      const { metadata, spec } = device;
      const others = spec.pod.allowedNamespaces.filter((name) => name !== terms.guestNamespace);
      const allowedNamespaces = lists(device) ? others : [...others, terms.guestNamespace];
      const patch = specPatch(device, { pod: { allowedNamespaces } });
      const written = await ignoring(
        [NOT_FOUND],
        client.patch<EdgeDevice>(pathOf('edgedevices', metadata), 'merge', patch),
      );
      if (written) devices.remember(written);
    });
    await allEnded(writes);
  }
}
