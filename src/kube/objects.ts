import type * as k8s from '@kubernetes/client-node';

/** A client-node type as it is on the wire, where times are strings. */
export type Json<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

export interface Metadata extends Json<k8s.V1ObjectMeta> {
  name: string;
  uid: string;
  resourceVersion: string;
}

export interface KubeObject {
  metadata: Metadata;
}

export type NodeStatus = Json<k8s.V1NodeStatus>;
export type Taint = Json<k8s.V1Taint>;
export interface Node extends KubeObject {
  spec: Json<k8s.V1NodeSpec>;
  status?: NodeStatus;
}

export type Container = Json<k8s.V1Container>;
export type ContainerStatus = Json<k8s.V1ContainerStatus>;
export type ContainerState = Json<k8s.V1ContainerState>;
export type PodStatus = Json<k8s.V1PodStatus>;
export type PodSpec = Json<k8s.V1PodSpec>;
export interface Pod extends KubeObject {
  metadata: Metadata & { namespace: string };
  spec: PodSpec & { nodeName: string };
  status: PodStatus;
}

export interface Lease extends KubeObject {
  spec: Json<k8s.V1LeaseSpec>;
}

/** A ConfigMap or a Secret. */
export interface DataObject extends KubeObject {
  data?: Record<string, string>;
  binaryData?: Record<string, string>;
}

export type Volume = Json<k8s.V1Volume>;
export interface PersistentVolume extends KubeObject {
  spec: Json<k8s.V1PersistentVolumeSpec>;
}
export interface PersistentVolumeClaim extends KubeObject {
  spec: Json<k8s.V1PersistentVolumeClaimSpec>;
  status?: Json<k8s.V1PersistentVolumeClaimStatus>;
}

export interface Service extends KubeObject {
  spec: Json<k8s.V1ServiceSpec>;
}
export type EndpointSlice = Partial<Json<k8s.V1EndpointSlice>>;

/** `<namespace>/<name>`, or the name alone for an object that has no namespace. */
export function keyOf({ metadata }: { metadata: { name: string; namespace?: string } }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

/** A time as the API server stores it, so that a written value compares equal when it comes back. */
export function timestamp(time: number = Date.now()): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}

/** The end of a stored time's second. It was cut short, so a wait that counts from it would end early. */
export function latestTimeOf(stored: string): number {
  return Date.parse(stored) + 1000;
}

/** Now, with the six digits of fraction that a Lease must have. */
export function leaseTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

/** The oldest first, and the same order on every replica. */
export function byAge({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  return (a.creationTimestamp ?? '').localeCompare(b.creationTimestamp ?? '') || a.name.localeCompare(b.name);
}
