import { keyOf, type DataObject } from '../../kube/objects.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import { messageOf } from '../../telemetry/logger.ts';
import { deviceSpecOf } from './device-spec.ts';
import { redacted, withoutText } from './redaction.ts';
import { secretNamesOf, withSecretParams, type Secrets } from './secret-params.ts';
import type { PeripheralReport, PeripheralsFacet, PeripheralSpec } from '../../session/peripherals.ts';

const RETRY_MS = 5000;
/** For each Peripheral. Earlier values are among them, since a device may still quote one. */
const MAX_HIDDEN_VALUES = 256;

/** Reads Secrets, and wakes a reader when one that it has read changes, until `release`. */
export interface SecretSource {
  readerFor(
    reader: string,
    namespace: string,
  ): (kind: 'Secret', name: string) => Promise<DataObject | undefined>;
  release(reader: string): void;
  close(): void;
}

export type WatchSecrets = (wake: (reader: string) => void) => SecretSource;

interface Entry {
  /** The UID and generation that it was read for; undefined once a Secret has changed. */
  version?: string;
  resolved?: Peripheral;
  /** The last that could be resolved, whose values are among `hidden`. */
  spec?: PeripheralSpec;
  problem?: string;
  hidden: string[];
}

const versionOf = ({ metadata }: Peripheral): string => `${metadata.uid}/${metadata.generation}`;

/** The params that Peripherals take from Secrets. They are read only for devices that are linked to this replica. */
export class PeripheralSecrets {
  readonly #source: SecretSource;
  readonly #onChange: (key: string) => void;
  readonly #entries = new Map<string, Entry>();

  constructor(watch: WatchSecrets, onChange: (key: string) => void) {
    this.#source = watch((key) => this.#invalidate(key));
    this.#onChange = onChange;
  }

  /** Undefined if there is nothing to read. Never rejects. */
  refresh(peripheral: Peripheral): Promise<void> | undefined {
    const entry = this.#entries.get(keyOf(peripheral));
    const isFresh = entry ? entry.version === versionOf(peripheral) : secretNamesOf(peripheral).length === 0;
    return isFresh ? undefined : this.#read(peripheral, entry ?? { hidden: [] });
  }

  /** What the device is sent, once `refresh` has nothing to read. Undefined while there is a problem. */
  resolved(peripheral: Peripheral): Peripheral | undefined {
    const entry = this.#entries.get(keyOf(peripheral));
    return entry ? entry.resolved : peripheral;
  }

  problemOf(peripheral: Peripheral): string | undefined {
    return this.#entries.get(keyOf(peripheral))?.problem;
  }

  /** The report as it may be shown. */
  redact(
    peripheral: Peripheral,
    report: PeripheralReport,
    facet: PeripheralsFacet | undefined,
  ): PeripheralReport {
    const entry = this.#entries.get(keyOf(peripheral));
    if (!entry) return secretNamesOf(peripheral).length > 0 ? withoutText(report) : report;
    const isKnown = entry.spec !== undefined && [0, facet?.revisionOf(entry.spec)].includes(report.revision);
    return redacted(isKnown ? report : withoutText(report), entry.hidden);
  }

  /** The values that its device may quote. Undefined if they could not be read. */
  hiddenOf(peripheral: Peripheral): string[] | undefined {
    const entry = this.#entries.get(keyOf(peripheral));
    if (entry?.spec) return entry.hidden;
    return secretNamesOf(peripheral).length > 0 ? undefined : [];
  }

  forget(key: string): void {
    this.#entries.delete(key);
    this.#source.release(key);
  }

  close(): void {
    this.#source.close();
  }

  #invalidate(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    entry.version = undefined;
    this.#onChange(key);
  }

  async #read(peripheral: Peripheral, entry: Entry): Promise<void> {
    const key = keyOf(peripheral);
    if (entry.version !== undefined) this.#source.release(key);
    entry.version = versionOf(peripheral);
    this.#entries.set(key, entry);
    try {
      const { peripheral: resolved, values } = withSecretParams(
        peripheral,
        await this.#secretsOf(peripheral),
      );
      entry.resolved = resolved;
      entry.spec = deviceSpecOf(resolved);
      entry.problem = undefined;
      entry.hidden = [...new Set([...values, ...entry.hidden])].slice(
        0,
        Math.max(values.length, MAX_HIDDEN_VALUES),
      );
    } catch (error) {
      entry.resolved = undefined;
      entry.problem = messageOf(error);
    }
    this.#onChange(key);
  }

  async #secretsOf(peripheral: Peripheral): Promise<Secrets> {
    const key = keyOf(peripheral);
    const read = this.#source.readerFor(key, peripheral.metadata.namespace ?? '');
    try {
      const named = secretNamesOf(peripheral).map(
        async (name) => [name, await read('Secret', name)] as const,
      );
      return new Map(await Promise.all(named));
    } catch (cause) {
      setTimeout(() => this.#invalidate(key), RETRY_MS).unref();
      throw new Error(`cannot read its Secrets: ${messageOf(cause)}`, { cause });
    }
  }
}
