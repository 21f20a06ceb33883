import type { Node } from '../kube/objects.ts';
import type { Replicas } from './replicas.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { gatewayAddressOf } from '../kube/address-type.ts';
import type { Cause } from '../formats/cause.ts';

export const MOVED: Cause = {
  reason: 'Replaced',
  message: 'the device has connected to another replica of the gateway',
};

export function replicaId({ address, port }: { address: string; port: number }): string {
  return `${address.includes(':') ? `[${address}]` : address}:${port}`;
}

/** The replica that last claimed the device. It does so with the first status that it writes for a new link. */
export function claimOn(device: EdgeDevice | undefined): string | undefined {
  return device?.status?.connection?.gateway;
}

/** The replica to which the API server sends this Node's logs and exec. */
export function kubeletOf({ status = {} }: Node): string {
  const address = gatewayAddressOf(status)?.address ?? '';
  return replicaId({ address, port: status.daemonEndpoints?.kubeletEndpoint?.Port ?? 0 });
}

/** Whether this replica looks after the device: by its claim, or as the leader where no live one has a claim. */
export function holds(replicas: Replicas, device: EdgeDevice): boolean {
  const claim = claimOn(device);
  return claim === replicas.id || (replicas.isLeader && !replicas.isAlive(claim));
}

/** Whether this change shows that our link, if we have one, is not the device's newest. */
export function ousts(id: string, device: EdgeDevice, previous: EdgeDevice): boolean {
  const [claim, earlier] = [claimOn(device), claimOn(previous)];
  if (claim === undefined || claim === id || claim === earlier) return false;
  return earlier === id || device.status?.connection?.connected === true;
}
