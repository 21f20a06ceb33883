import { Snapshot } from '../../src/fleet/store/snapshot.ts';
import { device, fedStore, node, pod } from '../support/fed-store.ts';
import { median, report } from './report.ts';

const [CHANGES, ROUNDS] = [10, 5000];

/** Returns a function that changes ten entries at random, and times the refresh in microseconds. */
function storeOf(size: number) {
  const { store, feed } = fedStore();
  for (let at = 0; at < size; at++) {
    feed('devices', `a/d${at}`, device(`a/d${at}`));
    feed('nodes', `d${at}`, node(`d${at}`, `a/d${at}`));
  }
  const snapshot = new Snapshot(store);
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

export async function fleetStore() {
  const [small, large] = [storeOf(1000), storeOf(100_000)].map((round) =>
    median(Array.from({ length: ROUNDS }, round)),
  ) as [number, number];
  report(`a refresh after ${CHANGES} changes among 1,000 entries`, small, 'µs');
  report('among 100,000', large, 'µs');
  report('the one against the other', large / small, '×', { under: 2 });
}
