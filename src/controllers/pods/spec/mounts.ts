import type { Container, Pod, Volume } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';

export type VolumeMount = NonNullable<Container['volumeMounts']>[number];

/** Admission adds this volume to nearly every pod, asked for or not. */
export function isDefaultTokenVolume(name: string): boolean {
  return name.startsWith('kube-api-access-');
}

/** Without the service account's token, unless the pod has explicitly asked for it. */
export function mountsOf({ spec }: Pod, { volumeMounts = [] }: Container): VolumeMount[] {
  return volumeMounts.filter(({ name }) => spec.automountServiceAccountToken || !isDefaultTokenVolume(name));
}

export function volumeOf({ spec }: Pod, mount: VolumeMount): Volume | undefined {
  return spec.volumes?.find(({ name }) => name === mount.name);
}

export function mountedVolumes(pod: Pod): Volume[] {
  const names = new Set(
    allContainers(pod).flatMap((container) => mountsOf(pod, container).map(({ name }) => name)),
  );
  return (pod.spec.volumes ?? []).filter(({ name }) => names.has(name));
}
