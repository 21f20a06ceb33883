import type { KubeClient } from '../../kube/client.ts';
import { isSame } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { Indexer } from '../../kube/indexer.ts';
import { keyOf, timestamp } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Informer } from '../../kube/informer.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { isRetiring, type EdgeDevice } from '../../resources/edge-device.ts';
import type { DeviceRecord, EnrolmentRecord } from '../../resources/enrolment-record.ts';
import type { JoinToken } from '../../resources/join-token.ts';
import { SIMULATED_LABEL } from '../../resources/names.ts';
import { isParked } from '../../resources/pool-member.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { CHANGE_ANNOTATION } from '../../identity/credentials.ts';
import { authStatusOf, recordFor } from '../../identity/device-record.ts';
import { enrolledFields, missingFields } from '../../identity/enrolled-fields.ts';
import {
  deviceRecordName,
  readDevice,
  subjectOfRecord,
  tokenRecordName,
  type Records,
} from '../../identity/records.ts';
import { TokenUses } from '../../identity/token-uses.ts';

/** For the records of what has been deleted: so many in a namespace, and for so long unless they revoke something. */
export const RETENTION = { records: 10_000, ms: 365 * 86_400_000 };

export interface EnrolmentRecordControllerOptions {
  client: KubeClient;
  devices: Informer<EdgeDevice>;
  tokens: Informer<JoinToken>;
  records: Records;
  confinedTo: string[] | undefined;
  log: Logger;
  term: AbortSignal;
}

const revokes = ({ spec: { device } }: EnrolmentRecord): boolean =>
  Boolean(device && (device.revoked.length > 0 || device.isBarred || device.certifiedSince));

/** Of one namespace's records of deleted things, those beyond the limit: the oldest, and revocations last. */
export function surplusOf(deleted: EnrolmentRecord[], limit: number): EnrolmentRecord[] {
  const rank = (record: EnrolmentRecord): string => `${Number(revokes(record))} ${record.spec.deleted}`;
  if (deleted.length <= limit) return [];
  return deleted.sort((a, b) => (rank(a) < rank(b) ? -1 : 1)).slice(0, deleted.length - limit);
}

const hasChange = ({ metadata }: EdgeDevice): boolean =>
  metadata.annotations?.[CHANGE_ANNOTATION] !== undefined;

/** A borrowed Node has its peer's credentials, and a simulated device is made anew for each run. */
const needsRecord = (device: EdgeDevice): boolean =>
  hasChange(device) || !(device.spec.borrowed ?? device.metadata.labels?.[SIMULATED_LABEL]);

/** Whether the hardware that an earlier EdgeDevice of its name had is let in again. */
const isBack = ({ status }: EdgeDevice, { accepted }: DeviceRecord): boolean =>
  accepted.length > 0 || status?.connection?.since !== undefined;

function ownEffects(device: EdgeDevice): DeviceRecord['own'] {
  const { attempt = 0, state = 'Waiting', reason, message } = device.status?.install ?? {};
  const install = state === 'Waiting' ? undefined : { attempt, state, reason, message };
  return {
    install,
    isParked: isParked(device) || undefined,
    isRetiring: isRetiring(device) || undefined,
    fields: enrolledFields(device),
  };
}

/** What it has yet to take over from an earlier EdgeDevice. */
function stillInherited(device: EdgeDevice, record: DeviceRecord): DeviceRecord['inherited'] {
  const { inherited } = record;
  if (!inherited || !isBack(device, record)) return inherited;
  const { install: ran, connection } = device.status ?? {};
  const fields = missingFields(device, inherited.fields ?? {}) && inherited.fields;
  const install = !ran && (fields ?? device.spec.install) ? inherited.install : undefined;
  return connection?.since && !fields && !install ? undefined : { ...inherited, fields, install };
}

function wholeRecordFor(device: EdgeDevice, stored: DeviceRecord | undefined): DeviceRecord {
  const record = recordFor(device, stored);
  return { ...record, own: ownEffects(device), inherited: stillInherited(device, record) };
}

/** Keeps a record of each EdgeDevice and of each JoinToken that has been used, also after they are deleted. */
export class EnrolmentRecordController {
  readonly #options: EnrolmentRecordControllerOptions;
  readonly #queue: WorkQueue;
  readonly #uses: TokenUses;
  /** By record, as are the next two. */
  readonly #tokens = new Indexer<JoinToken>();
  /** How they last looked, until that is on record. */
  readonly #deletedDevices = new Map<string, EdgeDevice>();
  readonly #deletedUses = new Map<string, number>();
  /** By namespace. */
  readonly #deletedRecords = new Indexer<EnrolmentRecord>();

  constructor(options: EnrolmentRecordControllerOptions) {
    const { client, devices, tokens, records, log, term } = options;
    this.#options = options;
    this.#uses = new TokenUses(client, records);
    this.#queue = new WorkQueue({
      name: 'records',
      concurrency: 4,
      log,
      reconcile: (name) => this.#reconcile(name),
    });
    devices.onChange((current, previous) => {
      const name = deviceRecordName((current ?? previous) as EdgeDevice);
      if (!current && previous && needsRecord(previous)) this.#deletedDevices.set(name, previous);
      this.#queue.add(name);
    }, term);
    tokens.onChange((current, previous) => {
      if (previous) this.#forgetToken(previous);
      if (current) this.#tokens.add(tokenRecordName(current), current);
      if (current) this.#queue.add(tokenRecordName(current));
    }, term);
    records.informer.onChange((current, previous) => {
      const { name } = ((current ?? previous) as EnrolmentRecord).metadata;
      const { namespace } = subjectOfRecord(name);
      if (previous) this.#deletedRecords.delete(namespace, previous);
      if (current?.spec.deleted) this.#deletedRecords.add(namespace, current);
      if (options.confinedTo?.includes(namespace) ?? true) this.#queue.add(name);
    }, term);
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  #forgetToken(token: JoinToken): void {
    const name = tokenRecordName(token);
    this.#tokens.delete(name, token);
    this.#deletedUses.set(name, Math.max(this.#deletedUses.get(name) ?? 0, token.status?.used ?? 0));
    this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<void> {
    const exists = await (name.startsWith('token.') ? this.#keepToken(name) : this.#keepDevice(name));
    const stored = this.#options.records.get(name);
    if (!exists && stored) await this.#retire(stored);
  }

  async #keepToken(name: string): Promise<boolean> {
    const { records } = this.#options;
    const stored = records.get(name);
    const tokens = [...this.#tokens.get(name)];
    const last = this.#deletedUses.get(name);
    const used = Math.max(
      last ?? 0,
      stored?.spec.token?.used ?? 0,
      ...tokens.map((each) => records.usesOf(each)),
    );
    const deleted = tokens.length > 0 ? undefined : (stored?.spec.deleted ?? timestamp());
    if (used > 0) await records.store(name, stored, { token: { used }, deleted });
    if (this.#deletedUses.get(name) === last) this.#deletedUses.delete(name);
    for (const token of tokens) if ((token.status?.used ?? 0) < used) await this.#uses.recount(token);
    return tokens.length > 0;
  }

  async #keepDevice(name: string): Promise<boolean> {
    const { client, devices, records } = this.#options;
    await this.#keepDeleted(name);
    const stored = records.get(name);
    const watched = devices.get(keyOf({ metadata: subjectOfRecord(name) }));
    if (!watched || !(stored ?? needsRecord(watched))) return watched !== undefined;
    const isCurrent =
      !stored?.spec.deleted && isSame(wholeRecordFor(watched, stored?.spec.device), stored?.spec.device);
    // Another may have stored what came after our copy of the device, and a revocation cannot be taken back.
    const device = isCurrent || !stored ? watched : await readDevice(client, watched.metadata);
    if (!device) return true;
    const record = wholeRecordFor(device, stored?.spec.device);
    await records.store(name, stored, { device: record });
    await this.#updateDevice(device, record);
    return true;
  }

  async #keepDeleted(name: string): Promise<void> {
    const { devices, records } = this.#options;
    const last = this.#deletedDevices.get(name);
    if (!last) return;
    const stored = records.get(name);
    const successor = devices.get(keyOf(last));
    if (!successor || successor.metadata.uid !== stored?.spec.device?.deviceUid) {
      const device = wholeRecordFor(last, stored?.spec.device);
      await records.store(name, stored, { device, deleted: successor ? undefined : timestamp() });
    }
    if (this.#deletedDevices.get(name) === last) this.#deletedDevices.delete(name);
  }

  /** Gives it what it inherits. A command's change goes only once the status shows it, which is all that the next command sees. */
  async #updateDevice(device: EdgeDevice, record: DeviceRecord): Promise<void> {
    const missing = isBack(device, record)
      ? missingFields(device, record.inherited?.fields ?? {})
      : undefined;
    const isDone = hasChange(device) && isSame(device.status?.auth, authStatusOf(record));
    if (!missing && !isDone) return;
    const metadata = {
      ...missing?.metadata,
      resourceVersion: device.metadata.resourceVersion,
      annotations: isDone ? { [CHANGE_ANNOTATION]: null } : undefined,
    };
    const path = pathOf('edgedevices', device.metadata);
    await ignoring([NOT_FOUND], this.#options.client.patch(path, 'merge', { ...missing, metadata }));
  }

  async #retire(record: EnrolmentRecord): Promise<void> {
    const { client, records } = this.#options;
    const { metadata, spec } = record;
    if (!spec.deleted) {
      await records.store(metadata.name, record, { ...spec, deleted: timestamp() });
      return;
    }
    const leftMs = revokes(record) ? Infinity : Date.parse(spec.deleted) + RETENTION.ms - Date.now();
    if (leftMs > 0 && leftMs < Infinity) this.#queue.addAfter(metadata.name, leftMs);
    const deleted = this.#deletedRecords.get(subjectOfRecord(metadata.name).namespace);
    const surplus = deleted.size > RETENTION.records ? surplusOf([...deleted], RETENTION.records) : [];
    for (const each of leftMs > 0 ? surplus : [record]) {
      const preconditions = { resourceVersion: each.metadata.resourceVersion };
      await ignoring(
        [NOT_FOUND],
        client.delete(pathOf('enrolmentrecords', each.metadata), { preconditions }),
      );
    }
  }
}
