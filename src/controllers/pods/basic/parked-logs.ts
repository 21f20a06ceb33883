import { randomBytes } from 'node:crypto';
import type { KubeClient } from '../../../kube/client.ts';
import { FORBIDDEN, ignoring, NOT_FOUND } from '../../../kube/errors.ts';
import { Indexer } from '../../../kube/indexer.ts';
import { listAll } from '../../../kube/list-watch.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { JOB_LOG_TYPE, type JobLogSpec } from '../../../resources/job-log.ts';
import { GROUP } from '../../../resources/names.ts';

/** Names the parcel that a JobLog is part of. */
export const PARCEL_LABEL = `${GROUP}/parcel`;
/** In base64, well within what etcd takes. */
const PART_BYTES = 512 * 1024;
/** For one stop. etcd is no place for more. */
const MAX_BYTES = 64 * 1024 * 1024;
/** A parcel that still lacks parts after this long was cut short. */
const INCOMPLETE_MS = 600_000;

type Part = KubeObject & { spec: JobLogSpec };

/** Whole logs that the last gateway leaves in its own namespace, until the next one has started. */
export class ParkedLogs {
  readonly #client: KubeClient;
  readonly #namespace: string;
  #parkedBytes = 0;

  constructor(client: KubeClient, namespace: string) {
    this.#client = client;
    this.#namespace = namespace;
  }

  async park(parcel: Buffer): Promise<void> {
    if (this.#parkedBytes + parcel.length > MAX_BYTES)
      throw new Error(`the cluster is given at most ${MAX_BYTES} bytes of compressed logs`);
    this.#parkedBytes += parcel.length;
    const name = randomBytes(8).toString('hex');
    const parts = Math.ceil(parcel.length / PART_BYTES);
    await Promise.all(
      Array.from({ length: parts }, (_, part) =>
        this.#client.create(pathOf('joblogs', { namespace: this.#namespace }), {
          ...JOB_LOG_TYPE,
          metadata: { name: `parcel-${name}-${part}`, labels: { [PARCEL_LABEL]: name } },
          spec: { data: parcel.toString('base64', part * PART_BYTES, (part + 1) * PART_BYTES), part, parts },
        }),
      ),
    );
  }

  /** Each parcel is removed once `take` has resolved for it. */
  async collect(take: (parcel: Buffer) => Promise<void>): Promise<void> {
    const path = pathOf('joblogs', { namespace: this.#namespace });
    const listed = await ignoring(
      [NOT_FOUND, FORBIDDEN],
      listAll<Part>(this.#client, { path, query: { labelSelector: PARCEL_LABEL } }),
    );
    const parcelOf = ({ metadata }: Part): string => metadata.labels?.[PARCEL_LABEL] ?? '';
    const parcels = new Indexer<Part>();
    for (const part of listed?.items ?? []) parcels.add(parcelOf(part), part);
    for (const name of new Set(listed?.items.map(parcelOf)))
      await this.#collectOne([...parcels.get(name)], take);
  }

  async #collectOne(parts: Part[], take: (parcel: Buffer) => Promise<void>): Promise<void> {
    const [{ metadata, spec }] = parts as [Part];
    const isWhole = parts.length === spec.parts;
    if (!isWhole && Date.now() < Date.parse(metadata.creationTimestamp ?? '') + INCOMPLETE_MS) return;
    const inOrder = parts.toSorted((a, b) => (a.spec.part ?? 0) - (b.spec.part ?? 0));
    if (isWhole) await take(Buffer.concat(inOrder.map((part) => Buffer.from(part.spec.data, 'base64'))));
    await Promise.all(
      parts.map((part) => ignoring([NOT_FOUND], this.#client.delete(pathOf('joblogs', part.metadata)))),
    );
  }
}
