import type { DeviceLog } from '../../devices/client/device.ts';
import type { FleetStore } from '../fleet/store/fleet-store.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Credentials } from '../kube/credentials.ts';
import type { Pod } from '../kube/objects.ts';
import type { Informer } from '../kube/informer.ts';
import type { AllowedFeature } from '../protocol/vocabulary.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { LabelSelector } from '../resources/schema.ts';
import type { Logger } from '../telemetry/logger.ts';

/** What the lender's operator has decided. */
export interface Terms {
  /** That of the devices. */
  namespace: string;
  /** Where the borrower's pods go. It also names the share. */
  guestNamespace: string;
  selector: LabelSelector;
  percent: number;
  allow: AllowedFeature[];
  prices: Record<string, string>;
  /** Only images that begin with one of these are named in the offer. */
  imagePrefixes: string[];
}

/** What the parts of `motelet share` work with, all of it in the lender's own cluster. */
export interface LenderContext {
  terms: Terms;
  credentials: Credentials;
  client: KubeClient;
  store: FleetStore;
  devices: Informer<EdgeDevice>;
  /** Those in the guests' namespace, scheduled or not. */
  guestPods: Informer<Pod>;
  log: Logger;
  deviceLog: DeviceLog;
}
