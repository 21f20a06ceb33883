import type { KubeClient } from '../kube/client.ts';
import type { EventRecorder } from '../kube/events.ts';
import type { Node, Pod } from '../kube/objects.ts';
import type { PoolMembers } from '../kube/pool-members.ts';
import type { Informer } from '../kube/informer.ts';
import type { Advertisement } from '../resources/advertisement.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { DeviceRecord } from '../resources/enrolment-record.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { FleetStore } from './store/fleet-store.ts';

/** What a fleet controller works with. It reaches devices only through their resources. */
export interface Fleet {
  client: KubeClient;
  events: EventRecorder;
  store: FleetStore;
  devices: Informer<EdgeDevice>;
  fleetJobs: Informer<FleetJob>;
  pools: Informer<DevicePool>;
  poolMembers: PoolMembers;
  advertisements: Informer<Advertisement>;
  nodes: Informer<Node>;
  pods: Informer<Pod>;
  /** What is on record of each device, also from an earlier EdgeDevice of its name. */
  records: { of(device: EdgeDevice): DeviceRecord };
  log: Logger;
  /** Aborts when this replica ceases to be the leader. */
  term: AbortSignal;
}
