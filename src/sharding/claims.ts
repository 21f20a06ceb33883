import type { Cause } from '../formats/cause.ts';
import { gatewayAddressOf } from '../kube/address-type.ts';
import type { Node } from '../kube/objects.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { isClaiming, isOwned, type Assignment, type Ownership } from './ownership.ts';
import type { Replicas } from './replicas.ts';

export const MOVED: Cause = {
  reason: 'Replaced',
  message: 'the device has connected to another replica of the gateway',
};

export function replicaId({ address, port }: { address: string; port: number }): string {
  return `${address.includes(':') ? `[${address}]` : address}:${port}`;
}

/** The replica that last claimed the device. It does so with the first status that it writes for a new session. */
export function claimOn(device: EdgeDevice | undefined): string | undefined {
  return device?.status?.connection?.gateway;
}

/** The claim that replica `id` stores. The leader leaves a dead replica's on a device that is about to connect somewhere. */
export function claimToWrite(
  virtual: { device: EdgeDevice; ownership: Ownership; presence: { state: string }; isAsleep: boolean },
  id: string,
): string | undefined {
  const isAboutToConnect = virtual.presence.state === 'away' && !virtual.isAsleep;
  const isOurs = isClaiming(virtual.ownership) || (isOwned(virtual.ownership) && !isAboutToConnect);
  return isOurs ? id : claimOn(virtual.device);
}

/** The replica to which the API server sends this Node's logs and exec. */
export function kubeletOf({ status = {} }: Node): string {
  const address = gatewayAddressOf(status)?.address ?? '';
  return replicaId({ address, port: status.daemonEndpoints?.kubeletEndpoint?.Port ?? 0 });
}

/** What the claim and the replicas' Leases say of the device. A replica that has yet to join judges no claim. */
export function assignmentOf(
  device: EdgeDevice,
  replicas: Pick<Replicas, 'id' | 'isLeader' | 'isAlive'>,
): Assignment {
  const claim = claimOn(device);
  const { id, isLeader } = replicas;
  if (!id || !claim) return { claimant: 'none', isLeader };
  if (claim === id) return { claimant: 'self', isLeader };
  return { claimant: replicas.isAlive(claim) ? 'live' : 'dead', isLeader };
}

/** Whether this change shows that replica `id`'s session, if it has one, is not the device's newest. */
export function supersedes(id: string, device: EdgeDevice, previous: EdgeDevice): boolean {
  const claim = claimOn(device);
  const earlier = claimOn(previous);
  if (claim === undefined || claim === id || claim === earlier) return false;
  return earlier === id || device.status?.connection?.connected === true;
}
