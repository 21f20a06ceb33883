import type { Pod } from '../../../kube/objects.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { findingsOf, labelOf, type Finding } from './findings.ts';
import type { Target } from './rule.ts';
import type { Cause } from '../../../formats/cause.ts';

const RUNNERS = { container: 'a device', process: 'a process', basic: 'a basic device' };

const unique = (texts: (string | undefined)[]): string[] => [
  ...new Set(texts.filter((each) => each !== undefined)),
];

function placeOf({ container, volume }: Finding): string {
  if (container) return ` of container "${container}"`;
  return volume ? ` of volume "${volume}"` : '';
}

/** Why the pod's fields keep it from the device, if they do. */
export function fieldObstacle(
  pod: Pod,
  target: Target,
  { device, presence }: Pick<VirtualNode, 'device' | 'presence'>,
): Cause | undefined {
  // What a device can confine is not known before its first connection, for which the pod waits.
  const isWaived = (name: string): boolean =>
    presence.state === 'unseen' || (device.spec.pod.ignoreFields?.includes(name) ?? false);
  const findings = findingsOf(pod, target);
  const impossible = findings.filter(({ effect }) => effect === 'impossible');
  const refused = findings.filter(({ effect, name }) => effect === 'refused' && !isWaived(name));
  const blocking = impossible.length > 0 ? impossible : refused;
  const [first] = blocking;
  if (!first) return undefined;
  if (first.effect === 'impossible' && first.volume && !first.container) {
    const message = `a device cannot mount volume "${first.volume}", of type ${first.name.split('.').at(-1)}`;
    return { reason: 'UnsupportedVolume', message };
  }
  const fields = unique(blocking.map(placeOf)).map(
    (place) => unique(blocking.filter((each) => placeOf(each) === place).map(labelOf)).join(', ') + place,
  );
  const waiver = `to run the pod regardless, list ${unique(refused.map(({ name }) => name)).join(', ')} in the EdgeDevice's spec.pod.ignoreFields`;
  const advice = blocking === refused ? [...unique(refused.map(({ fix }) => fix)), waiver] : [];
  const who = target.isLender ? 'a lender' : RUNNERS[target.runner];
  return {
    reason: 'UnsupportedField',
    message: [`${who} cannot honour ${fields.join(', or ')}`, ...advice].join('; '),
  };
}
