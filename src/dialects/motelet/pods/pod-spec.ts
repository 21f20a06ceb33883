import { encodeBody, wire } from '../../../protocol/envelope.ts';
import { shortHash } from '../../../protocol/pod-hashes.ts';
import { MAX_SPEC } from '../../../protocol/spec-change.ts';
import type { Action, ContainerSpec, PodSpec, Probe } from '../../../session/pod-spec.ts';
import type { EncodedPodSpec } from '../../../session/pods.ts';
import { SharedBytes } from '../channel/shared-bytes.ts';

/** A smaller one is sent whole, and not kept. */
export const LARGE_SPEC = 2048;

// What these tables lack is the protocol's default.
const RESTART_POLICIES: Record<string, wire.PodSpec.RestartPolicy> = {
  OnFailure: wire.PodSpec.RestartPolicy.ON_FAILURE,
  Never: wire.PodSpec.RestartPolicy.NEVER,
};
const ROLES: Record<string, wire.ContainerSpec.Role> = {
  init: wire.ContainerSpec.Role.INIT,
  sidecar: wire.ContainerSpec.Role.SIDECAR,
};
const PULL_POLICIES: Record<string, wire.ImageRun.PullPolicy> = {
  Always: wire.ImageRun.PullPolicy.ALWAYS,
  Never: wire.ImageRun.PullPolicy.NEVER,
};
const PROPAGATIONS: Record<string, wire.Mount.Propagation> = {
  HostToContainer: wire.Mount.Propagation.HOST_TO_CONTAINER,
  Bidirectional: wire.Mount.Propagation.BIDIRECTIONAL,
};

function wireAction(action: Action | undefined): wire.Action.$Properties | undefined {
  if (!action) return undefined;
  const { http } = action;
  return {
    ...action,
    http: http && { ...http, headers: http.headers.flatMap(({ name, value }) => [name, value]) },
  };
}

function wireProbe(probe: Probe | undefined): wire.Probe.$Properties | undefined {
  return probe && { ...probe, action: wireAction(probe.action) };
}

function wireContainer(container: ContainerSpec): wire.ContainerSpec.$Properties {
  const { role, mounts, oci } = container;
  return {
    ...container,
    role: ROLES[role],
    startupProbe: wireProbe(container.startupProbe),
    livenessProbe: wireProbe(container.livenessProbe),
    readinessProbe: wireProbe(container.readinessProbe),
    postStart: wireAction(container.postStart),
    preStop: wireAction(container.preStop),
    mounts: mounts.map((mount) => ({ ...mount, propagation: PROPAGATIONS[mount.propagation ?? ''] })),
    oci: oci && { ...oci, pullPolicy: PULL_POLICIES[oci.pullPolicy ?? ''] },
  };
}

/** Devices report the hash of these bytes, so the same spec must give the same ones in every release. */
export function podSpecBytes(spec: PodSpec): Uint8Array {
  return encodeBody(wire.PodSpec, {
    ...spec,
    restartPolicy: RESTART_POLICIES[spec.restartPolicy ?? ''],
    containers: spec.containers.map(wireContainer),
  });
}

export class SpecBytes implements EncodedPodSpec {
  readonly uid: string;
  readonly hash: string;
  /** Shared if it is large, so that a ConfigMap in many pods is in memory once. */
  readonly bytes: Uint8Array | SharedBytes;

  constructor(uid: string, hash: string, bytes: Uint8Array) {
    this.uid = uid;
    this.hash = hash;
    this.bytes = bytes.length > LARGE_SPEC ? new SharedBytes(bytes) : bytes;
  }

  get isLarge(): boolean {
    return this.bytes instanceof SharedBytes;
  }
}

export function encodePodSpec(spec: PodSpec, previous?: EncodedPodSpec): EncodedPodSpec | string {
  const bytes = podSpecBytes(spec);
  if (bytes.length > MAX_SPEC) return `with its environment and files the pod is over ${MAX_SPEC} bytes`;
  const hash = shortHash(bytes);
  return previous?.hash === hash ? previous : new SpecBytes(spec.uid, hash, bytes);
}
