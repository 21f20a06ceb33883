import { resultsOf, type Results } from '../views/job-results.ts';
import { FleetStore } from '../fleet/store/fleet-store.ts';
import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { listAll, type Selection } from '../kube/list-watch.ts';
import type { KubeObject, Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Informer } from '../kube/informer.ts';
import type { Advertisement } from '../resources/advertisement.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import { FLEET_JOB_LABEL } from '../resources/names.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { FleetView } from './fleet-view.ts';
import { Freshness } from './freshness.ts';
import type { Lists, Scope } from './messages.ts';
import type { Readable } from './readable.ts';
import { jobRow, offerRow, poolRow } from './rows.ts';

type Source<T extends KubeObject> = Pick<Informer<T>, 'onChange' | 'values' | 'get'>;
type Watch = Pick<Informer<KubeObject>, 'run' | 'synced' | 'catchUp'>;

/** In the place of a kind that the user may not see. */
const NOTHING = { onChange() {}, values: () => [].values(), get: () => undefined };

/** The rows are made when someone asks, and kept until the next change. */
function rowsOf<T extends KubeObject, Row>(source: Source<T>, rowOf: (object: T) => Row): () => Row[] {
  let rows: Row[] | undefined;
  source.onChange(() => (rows = undefined));
  return () => (rows ??= Array.from(source.values(), rowOf));
}

/** The fleet as the user's own watches show it. */
export class ClusterView implements FleetView {
  readonly scope: Scope;
  readonly store: FleetStore;
  readonly synced: Promise<unknown>;
  readonly lists: () => Lists;
  readonly #client: KubeClient;
  readonly #watches: Watch[] = [];
  readonly #jobs: Source<FleetJob>;
  readonly #freshness: Freshness;

  constructor(client: KubeClient, log: Logger, { scope, selections }: Readable) {
    const watch = <T extends KubeObject>(selection: Selection | undefined): Source<T> => {
      if (!selection) return NOTHING;
      const watched = new Informer<T>(client, log, selection);
      this.#watches.push(watched);
      return watched;
    };
    this.#client = client;
    this.scope = scope;
    this.store = new FleetStore({
      devices: watch(selections.edgedevices),
      nodes: watch(selections.nodes),
      pods: watch(selections.pods),
      peripherals: watch(selections.peripherals),
    });
    this.#jobs = watch(selections.fleetjobs);
    const jobs = rowsOf(this.#jobs, jobRow);
    const pools = rowsOf(watch<DevicePool>(selections.devicepools), poolRow);
    const offers = rowsOf(watch<Advertisement>(selections.advertisements), offerRow);
    this.lists = () => ({ jobs: jobs(), pools: pools(), offers: offers() });
    this.synced = Promise.all(this.#watches.map(({ synced }) => synced));
    this.#freshness = new Freshness(client, selections.edgedevices, () =>
      Promise.all(this.#watches.map((each) => each.catchUp())),
    );
  }

  get trouble(): string | undefined {
    return this.#freshness.trouble;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#watches, this.#freshness].map((part) => part.run(signal)));
  }

  async results(key: string): Promise<Results | undefined> {
    const job = this.#jobs.get(key);
    if (!job) return undefined;
    const { namespace, name } = job.metadata;
    const pods = listAll<Pod>(this.#client, {
      path: pathOf('pods', { namespace }),
      query: { labelSelector: `${FLEET_JOB_LABEL}=${name}` },
    });
    return resultsOf(job, (await ignoring([FORBIDDEN], pods))?.items ?? []);
  }
}
