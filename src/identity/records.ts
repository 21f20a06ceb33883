import type { KubeClient } from '../kube/client.ts';
import { isSame } from '../kube/difference.ts';
import { CONFLICT, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { withOverrides } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import { Informer } from '../kube/informer.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import {
  ENROLMENT_RECORD_TYPE,
  type DeviceRecord,
  type EnrolmentRecord,
} from '../resources/enrolment-record.ts';
import type { JoinToken } from '../resources/join-token.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import { recordFor } from './device-record.ts';

const VERSION = 1;

type Named = { metadata: { namespace: string; name: string } };
type Content = Omit<EnrolmentRecord['spec'], 'version'>;
/** Where a record is, or will be. */
type Place = Named['metadata'];

export const deviceRecordName = ({ metadata }: Named): string =>
  `device.${metadata.namespace}.${metadata.name}`;

/** By its secret, since a manifest may bring that back under any name. */
export const tokenRecordName = ({ metadata, spec }: JoinToken): string =>
  `token.${metadata.namespace}.${spec.secretHash.replace('sha256:', '')}`;

/** The namespace and the name, or for a token the hash, of what a record is about. */
export function subjectOfRecord(record: string): Named['metadata'] {
  const [, namespace = '', ...name] = record.split('.');
  return { namespace, name: name.join('.') };
}

/** Rejects with a conflict unless the record is still as `stored`. */
async function write(
  client: KubeClient,
  place: Place,
  stored: EnrolmentRecord | undefined,
  content: Content,
): Promise<EnrolmentRecord> {
  const spec = { version: VERSION, ...content };
  if (stored && stored.spec.version !== VERSION) throw new Error(`${place.name} is from a later version`);
  if (stored && isSame(spec, stored.spec)) return stored;
  const body = { ...ENROLMENT_RECORD_TYPE, metadata: stored?.metadata ?? place, spec };
  return stored
    ? client.replace(pathOf('enrolmentrecords', place), body)
    : client.create(pathOf('enrolmentrecords', { namespace: place.namespace }), body);
}

export async function readDevice(client: KubeClient, metadata: Place): Promise<EdgeDevice | undefined> {
  const device = await ignoring([NOT_FOUND], client.get<EdgeDevice>(pathOf('edgedevices', metadata)));
  return device && withOverrides(device);
}

/**
 * Brings a device's record up to date, if it has one, without a watch. The device is read second, so it is
 * never older than what the record has taken in.
 */
export async function updateRecord(
  client: KubeClient,
  gatewayNamespace: string,
  named: Named,
  more: Partial<DeviceRecord> = {},
): Promise<EnrolmentRecord | undefined> {
  const place = { namespace: gatewayNamespace, name: deviceRecordName(named) };
  for (;;) {
    const stored = await ignoring(
      [NOT_FOUND],
      client.get<EnrolmentRecord>(pathOf('enrolmentrecords', place)),
    );
    const device = stored && (await readDevice(client, named.metadata));
    if (!device) return undefined;
    try {
      const record = recordFor(device, { ...recordFor(device, stored.spec.device), ...more });
      return await write(client, place, stored, { device: record });
    } catch (error) {
      if (!hasStatus(error, CONFLICT)) throw error;
    }
  }
}

/** The EnrolmentRecords, which are in the gateway's namespace so that they outlive a device's. */
export class Records {
  readonly informer: Informer<EnrolmentRecord>;
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #log: Logger;
  readonly #noting = new Set<string>();

  constructor(client: KubeClient, namespace: string, log: Logger) {
    this.informer = new Informer(client, log, { path: pathOf('enrolmentrecords', { namespace }) });
    this.#client = client;
    this.#namespace = namespace;
    this.#log = log;
  }

  get(name: string): EnrolmentRecord | undefined {
    return this.informer.get(`${this.#namespace}/${name}`);
  }

  /** With all that has yet to be stored. */
  of(device: EdgeDevice): DeviceRecord {
    return recordFor(device, this.get(deviceRecordName(device))?.spec.device);
  }

  /** Also those of a deleted JoinToken with the same secret. */
  usesOf(token: JoinToken): number {
    return Math.max(token.status?.used ?? 0, this.get(tokenRecordName(token))?.spec.token?.used ?? 0);
  }

  /** Rejects with a conflict unless the record is still as `stored`. */
  async store(name: string, stored: EnrolmentRecord | undefined, content: Content): Promise<EnrolmentRecord> {
    const written = await write(this.#client, { namespace: this.#namespace, name }, stored, content);
    return written === stored ? written : this.informer.remember(written);
  }

  async update(device: EdgeDevice, more?: Partial<DeviceRecord>): Promise<void> {
    const written = await updateRecord(this.#client, this.#namespace, device, more);
    if (written) this.informer.remember(written);
  }

  /** It has dialled with a former credential. If the write fails, its next attempt brings another. */
  noteWaiting(device: EdgeDevice): void {
    const name = deviceRecordName(device);
    if (this.#noting.has(name) || this.of(device).isWaiting) return;
    this.#noting.add(name);
    void this.update(device, { isWaiting: true })
      .catch((error: unknown) =>
        this.#log.warn({ record: name, error: messageOf(error) }, 'a record was not stored'),
      )
      .finally(() => this.#noting.delete(name));
  }
}
