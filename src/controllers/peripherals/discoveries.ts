import { CONFLICT, hasStatus, ignoring, INVALID, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Cluster } from '../cluster.ts';
import { MAX_DISCOVERED } from '../../protocol/vocabulary.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { API_VERSION, DNS_LABEL_PATTERN, GROUP } from '../../resources/names.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import type { Cause } from '../../formats/cause.ts';
import type { Discovered } from '../../session/peripherals.ts';
import { fieldsOfNew, fieldsToFollow } from './discovered-spec.ts';

const DISCOVERED_LABEL = `${GROUP}/discovered`;

const TOO_MANY = {
  reason: 'TooManyPeripherals',
  message: `it has its limit of ${MAX_DISCOVERED} discovered peripherals; delete those that are gone`,
};

const invalid = (id: string, why: string): Cause => ({
  reason: 'InvalidPeripheral',
  message: `what it discovered as "${id}" cannot be a Peripheral: ${why}`,
});

export function isDiscovered({ metadata }: Peripheral): boolean {
  return metadata.labels?.[DISCOVERED_LABEL] === 'true';
}

async function create(cluster: Cluster, device: EdgeDevice, name: string, found: Discovered): Promise<void> {
  const { namespace, name: deviceName, uid } = device.metadata;
  const { annotations, spec } = fieldsOfNew(found);
  const ownerReferences = [{ apiVersion: API_VERSION, kind: 'EdgeDevice', name: deviceName, uid }];
  const body = {
    apiVersion: API_VERSION,
    kind: 'Peripheral',
    metadata: { namespace, name, labels: { [DISCOVERED_LABEL]: 'true' }, annotations, ownerReferences },
    spec: { deviceName, ...spec },
  };
  const created = await ignoring(
    [CONFLICT],
    cluster.client.create<Peripheral>(pathOf('peripherals', { namespace }), body),
  );
  if (created) cluster.peripherals.remember(created);
}

/** A list is patched whole, so a conflict with an operator's edit rejects. */
async function follow(cluster: Cluster, known: Peripheral, found: Discovered): Promise<void> {
  const fields = fieldsToFollow(known, found);
  if (!fields) return;
  const metadata = { annotations: fields.annotations, resourceVersion: known.metadata.resourceVersion };
  const patched = await ignoring(
    [NOT_FOUND],
    cluster.client.patch<Peripheral>(pathOf('peripherals', known.metadata), 'merge', {
      metadata,
      spec: fields.spec,
    }),
  );
  if (patched) cluster.peripherals.remember(patched);
}

/**
 * Makes a Peripheral for each thing that the device has found, and follows its description from then on.
 * `existing` are the device's Peripherals, by name. Resolves to why one was left out, if any was.
 */
export async function recordDiscoveries(
  cluster: Cluster,
  device: EdgeDevice,
  all: Discovered[],
  existing: ReadonlyMap<string, Peripheral>,
): Promise<Cause | undefined> {
  const { namespace, name: deviceName } = device.metadata;
  let room = MAX_DISCOVERED - [...existing.values()].filter(isDiscovered).length;
  let refusal: Cause | undefined;
  for (const found of all) {
    const { id } = found;
    if (!DNS_LABEL_PATTERN.test(id) || id.length > 63) {
      refusal = invalid(id, 'its id is no DNS label of at most 63 characters');
      continue;
    }
    // A device's name may have dots, but an id has none, so no two devices arrive at one name.
    const name = `${deviceName}.${id}`;
    const known = cluster.peripherals.get(keyOf({ metadata: { namespace, name } }));
    try {
      if (known && existing.has(name)) await follow(cluster, known, found);
      else if (!known && room-- > 0) await create(cluster, device, name, found);
    } catch (error) {
      if (!hasStatus(error, INVALID)) throw error;
      refusal = invalid(id, error.message);
    }
  }
  return room < 0 ? TOO_MANY : refusal;
}
