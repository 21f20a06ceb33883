import { isApplied } from '../../kube/applied-fields.ts';
import { CONFLICT, hasStatus, ignoring, INVALID } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Cluster } from '../cluster.ts';
import { MAX_DISCOVERED } from '../../protocol/vocabulary.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { API_VERSION, DNS_LABEL_PATTERN, GROUP } from '../../resources/names.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import type { Cause } from '../../formats/cause.ts';
import type { Discovered } from '../../session/peripherals.ts';

const DISCOVERED_LABEL = `${GROUP}/discovered`;

/** While the target equals this, no operator has changed it, and it follows the device file. */
const TARGET_ANNOTATION = `${GROUP}/discovered-target`;

const TOO_MANY = {
  reason: 'TooManyPeripherals',
  message: `it has its limit of ${MAX_DISCOVERED} discovered peripherals; delete those that are gone`,
};

const invalid = (id: string, why: string): Cause => ({
  reason: 'InvalidPeripheral',
  message: `what it discovered as "${id}" cannot be a Peripheral: ${why}`,
});

const followsDevice = (peripheral: Peripheral): boolean =>
  peripheral.metadata.annotations?.[TARGET_ANNOTATION] === peripheral.spec.connector.target &&
  !isApplied(peripheral, ['spec', 'connector', 'target']);
const isDiscovered = ({ metadata }: Peripheral): boolean => metadata.labels?.[DISCOVERED_LABEL] === 'true';

/**
 * Makes a Peripheral for each thing that the device has found, and follows its device file from then on.
 * `existing` are the device's Peripherals. Resolves to why one was left out, if any was.
 */
export async function recordDiscoveries(
  cluster: Cluster,
  device: EdgeDevice,
  found: Discovered[],
  existing: Peripheral[],
): Promise<Cause | undefined> {
  const { namespace, name: deviceName, uid } = device.metadata;
  let room = MAX_DISCOVERED - existing.filter(isDiscovered).length;
  let refusal: Cause | undefined;
  for (const { id, class: kind, method, target } of found) {
    if (!DNS_LABEL_PATTERN.test(id) || id.length > 63) {
      refusal = invalid(id, 'its id is no DNS label of at most 63 characters');
      continue;
    }
    const noteInvalid = (error: unknown): undefined => {
      if (!hasStatus(error, INVALID)) throw error;
      refusal = invalid(id, error.message);
    };
    // A device's name may have dots, but an id has none, so no two devices arrive at one name.
    const metadata = { namespace, name: `${deviceName}.${id}` };
    const annotations = { [TARGET_ANNOTATION]: target };
    const known = cluster.peripherals.get(keyOf({ metadata }));
    if (known && existing.includes(known) && followsDevice(known) && known.spec.connector.target !== target)
      await cluster.client
        .patch(pathOf('peripherals', metadata), 'merge', {
          metadata: { annotations },
          spec: { connector: { target } },
        })
        .catch(noteInvalid);
    if (known || room-- <= 0) continue;
    const body = {
      apiVersion: API_VERSION,
      kind: 'Peripheral',
      metadata: {
        ...metadata,
        labels: { [DISCOVERED_LABEL]: 'true' },
        annotations,
        ownerReferences: [{ apiVersion: API_VERSION, kind: 'EdgeDevice', name: deviceName, uid }],
      },
      spec: { deviceName, class: kind, connector: { method, target } },
    };
    const created = await ignoring(
      [CONFLICT],
      cluster.client.create<Peripheral>(pathOf('peripherals', { namespace }), body),
    ).catch(noteInvalid);
    if (created) cluster.peripherals.remember(created);
  }
  return room < 0 ? TOO_MANY : refusal;
}
