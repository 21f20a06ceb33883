import type { Pod } from '../../../kube/objects.ts';
import { installStateOf } from '../../../resources/device-phase.ts';
import type { EdgeDevice } from '../../../resources/edge-device.ts';
import { API_VERSION, FLEET_JOB_LABEL, INSTALL_LABEL } from '../../../resources/names.ts';
import type { Cause } from '../../../formats/cause.ts';

/** A fleet job's or an install job's. They come by the thousand, and their output is their result. */
export function isFleetPod({ metadata: { labels = {} } }: Pod): boolean {
  return FLEET_JOB_LABEL in labels || INSTALL_LABEL in labels;
}

/** A fleet job names its pod after itself, the device and the attempt. */
export function isNamedForOneRun({ metadata: { ownerReferences = [] } }: Pod): boolean {
  return ownerReferences.some(({ apiVersion, kind }) => apiVersion === API_VERSION && kind === 'FleetJob');
}

/** The Node's taint does not stop a pod that names its node, or that tolerates everything. */
export function installObstacle(device: EdgeDevice, { metadata }: Pod): Cause | undefined {
  const isTheInstall = metadata.ownerReferences?.some(({ uid }) => uid === device.metadata.uid);
  return isTheInstall || installStateOf(device) === 'done'
    ? undefined
    : { reason: 'DeviceInstalling', message: "waiting for the device's install job to succeed" };
}
