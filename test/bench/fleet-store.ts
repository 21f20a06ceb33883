import { isTarget } from '../../src/controllers/fleet-jobs/targets.ts';
import type { FleetEntry } from '../../src/fleet/store/entry.ts';
import { Snapshot } from '../../src/fleet/store/snapshot.ts';
import { device, fedStore, node, pod } from '../support/fed-store.ts';
import { median, report } from './report.ts';

const CHANGES = 10;
const ROUNDS = 5000;

/** Returns a function that changes ten entries at random, and times the refresh in microseconds. */
function storeOf(size: number, selects?: (entry: FleetEntry) => boolean) {
  const { store, feed } = fedStore();
  for (let at = 0; at < size; at++) {
    feed('devices', `a/d${at}`, device(`a/d${at}`));
    feed('nodes', `d${at}`, node(`d${at}`, `a/d${at}`));
  }
  const snapshot = new Snapshot(store, selects);
  snapshot.refresh();
  let dice = 1;
  return () => {
    for (let change = 0; change < CHANGES; change++) {
      const at = (dice = (dice * 48_271) % 2_147_483_647) % size;
      feed('pods', `a/p${at}`, pod(`a/p${at}`, `d${at}`));
    }
    const start = performance.now();
    snapshot.refresh();
    return (performance.now() - start) * 1000;
  };
}

function compare(what: string, selects?: (entry: FleetEntry) => boolean) {
  const stores = [storeOf(1000, selects), storeOf(100_000, selects)];
  // In turn, so that both meet the same heap and the same state of the compiler.
  const rounds = Array.from({ length: ROUNDS }, () => stores.map((round) => round()));
  const [small, large] = stores.map((_, at) => median(rounds.map((times) => times[at]!))) as [number, number];
  report(`${what}, after ${CHANGES} changes among 1,000`, small, 'µs');
  report('among 100,000', large, 'µs');
  return large / small;
}

export async function fleetStore() {
  const selector = { matchExpressions: [{ key: 'spare', operator: 'DoesNotExist' }] };
  const job: any = {
    metadata: { namespace: 'a' },
    spec: { selector, template: { spec: { containers: [] } } },
  };
  report(
    'the one against the other',
    compare("a fleet job's refresh", (entry) => isTarget(job, entry)),
    '×',
    { under: 2 },
  );
  // This one does so little that a single cache miss for each change doubles it.
  report('the one against the other', compare('a refresh with no selector'), '×');
}
