import type { Results } from '../views/job-results.ts';
import { labelsOf, type FleetEntry } from '../fleet/store/entry.ts';
import type { FleetStore } from '../fleet/store/fleet-store.ts';
import { Snapshot } from '../fleet/store/snapshot.ts';
import { matchesSelector } from '../kube/selectors.ts';
import type { LabelSelector } from '../resources/schema.ts';
import type { Lists, Scope } from './messages.ts';

/** What the server shows. Any number of pages share one. */
export interface FleetView {
  readonly scope: Scope;
  readonly store: FleetStore;
  /** Why it may be behind the cluster, while it may. */
  readonly trouble: string | undefined;
  /** Each is the same array until it changes. */
  lists(): Lists;
  /** Asks the cluster for the job's pods. Undefined if there is no such job. */
  results(key: string): Promise<Results | undefined>;
}

/** Every entry of it has a device. */
export function devicesMatching({ store }: FleetView, selector: LabelSelector): Snapshot {
  const isSelected = (entry: FleetEntry): boolean =>
    entry.device !== undefined && matchesSelector(selector, labelsOf(entry));
  return new Snapshot(store, isSelected);
}
