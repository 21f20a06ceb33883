import type { Container, Pod } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import { mountedVolumes, mountsOf, volumeOf, type VolumeMount } from '../spec/mounts.ts';
import { CONTAINER } from './container-fields.ts';
import { POD_SPEC } from './pod-fields.ts';
import type { Field, Site, Target, Verdict } from './rule.ts';
import { INHERITED_SECURITY_FIELDS } from './security-fields.ts';
import { VOLUME, VOLUME_MOUNTS } from './volume-fields.ts';

/** A field of a pod that does not take effect. */
export interface Finding extends Verdict {
  /** Its path in the pod's spec, its container or its volume, such as "securityContext.runAsUser". */
  name: string;
  container?: string;
  volume?: string;
}

/** It may confine the pod, as hostUsers did when it was new. */
const UNKNOWN: Verdict = { effect: 'refused', detail: '(a field unknown to this gateway)' };

function found(name: string, verdict: Verdict, { container, volume }: Site): Finding[] {
  return [{ ...verdict, name, container: container?.name, volume: volume?.name }];
}

function judgeFields(value: object, field: Field, path: string, site: Site): Finding[] {
  const { fields = {}, entry, isUnion } = field;
  return Object.entries(value).flatMap(([key, inner]: [string, unknown]) => {
    if (inner == null) return [];
    const name = path ? `${path}.${key}` : key;
    const known = Object.hasOwn(fields, key) ? fields[key] : entry?.(key);
    if (known) return judge(inner, known, name, site);
    return found(name, isUnion ? { ...UNKNOWN, effect: 'impossible' } : UNKNOWN, site);
  });
}

function judge(value: unknown, field: Field, name: string, site: Site): Finding[] {
  const verdict =
    field[site.runner](value as never, site) || (site.isLender && field.guest?.(value as never, site));
  const own = verdict ? found(name, verdict, site) : [];
  if (!field.fields && !field.entry) return own;
  const siteOf = (item: object): Site =>
    field === VOLUME_MOUNTS ? { ...site, volume: volumeOf(site.pod, item as VolumeMount) } : site;
  const items = [value].flat() as object[];
  return [...own, ...items.flatMap((item) => judgeFields(item, field, name, siteOf(item)))];
}

/** The part of the pod's securityContext that its containers inherit, or the rest. */
function podSecurity({ spec }: Pod, { isInherited }: { isInherited: boolean }): object {
  const entries = Object.entries(spec.securityContext ?? {});
  return Object.fromEntries(
    entries.filter(([key]) => Object.hasOwn(INHERITED_SECURITY_FIELDS, key) === isInherited),
  );
}

/** With what it inherits, and without the token that nobody asked for. */
function asItRuns(pod: Pod, container: Container): Container {
  return {
    ...container,
    securityContext: { ...podSecurity(pod, { isInherited: true }), ...container.securityContext },
    volumeMounts: mountsOf(pod, container),
  };
}

/** Each field of the pod that is set and would not take effect on the device. */
export function findingsOf(pod: Pod, target: Target): Finding[] {
  const site = { ...target, pod };
  const own = {
    ...pod.spec,
    containers: undefined,
    initContainers: undefined,
    volumes: undefined,
    securityContext: podSecurity(pod, { isInherited: false }),
  };
  return [
    ...mountedVolumes(pod).flatMap((volume) => judge(volume, VOLUME, '', { ...site, volume })),
    ...judge(own, POD_SPEC, '', site),
    ...allContainers(pod).flatMap((container) =>
      judge(asItRuns(pod, container), CONTAINER, '', { ...site, container }),
    ),
  ];
}

export function labelOf({ name, detail }: Finding): string {
  return detail ? `${name} ${detail}` : name;
}
