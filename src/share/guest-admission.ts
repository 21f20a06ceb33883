import { shortageFor } from '../fleet/store/capacity.ts';
import { labelsOf } from '../fleet/store/entry.ts';
import { requestedNames, requestOf } from '../kube/pod-facts.ts';
import { selects } from '../kube/selectors.ts';
import type { wire } from '../protocol/envelope.ts';
import { neededFeatures } from '../protocol/pod-needs.ts';
import type { AllowedFeature } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../resources/names.ts';
import type { GuestPod } from './guest-pod.ts';
import type { LenderContext } from './lender-context.ts';
import { lentEntries, takesGuests } from './offer.ts';
import type { Cause } from '../formats/cause.ts';

/** What the pod needs that the lender has not allowed, if anything. */
export function forbiddenIn(spec: wire.PodSpec, allow: readonly AllowedFeature[]): string | undefined {
  // Such an image would make a process on the host of what was checked as a container.
  if (
    spec.sandbox &&
    spec.containers.some(({ oci }) => [HOST_IMAGE, HOSTEXEC_IMAGE].includes(oci?.image ?? ''))
  )
    return 'that image cannot run in a container';
  const features = [
    ...neededFeatures(spec),
    ...(spec.sandbox?.ports?.length ? (['host-network'] as const) : []),
  ];
  return lacking(features, allow);
}

/** A process could take over the files that the lender has given its own pods. A guest that runs already keeps its own. */
export function forbiddenToStart(spec: wire.PodSpec, allow: readonly AllowedFeature[]): string | undefined {
  return (
    forbiddenIn(spec, allow) ??
    lacking(spec.volumes.some(({ hostPath }) => hostPath) ? ['host-path'] : [], allow)
  );
}

function lacking(features: AllowedFeature[], allow: readonly AllowedFeature[]): string | undefined {
  const unmet = features.find((feature) => !allow.includes(feature));
  return (
    unmet && `the lender does not allow this pod: it must add "${unmet}" to the --allow of "motelet share"`
  );
}

/** Why the pod cannot be placed now. One Node stands for many devices, so the borrower's scheduler cannot know. */
export function misfitOf(
  pod: GuestPod,
  platform: Platform | undefined,
  lender: LenderContext,
): Cause | undefined {
  const unoffered = requestedNames(pod).find(
    (name) => requestOf(pod, name) > 0n && !Object.hasOwn(platform?.resources ?? {}, name),
  );
  if (unoffered) return { reason: 'NotOffered', message: `the lender offers no ${unoffered}` };
  const shortages = lentEntries(lender)
    .filter(
      (entry) =>
        takesGuests(lender.terms, entry) &&
        selects(pod.spec, { name: entry.nodeName, labels: labelsOf(entry) }),
    )
    .map((entry) => shortageFor(pod, entry));
  if (shortages.includes(undefined)) return undefined;
  const reason = 'NoDeviceFits';
  if (shortages.length === 0)
    return { reason, message: "none of the lender's devices that could run it is available" };
  const largest = Object.entries(platform?.largestPod ?? {}).map(([name, amount]) => `${name} ${amount}`);
  return {
    reason,
    message: `no single device of the lender has enough ${[...new Set(shortages)].join(' or ')} free; with no other guest, the largest pod has ${largest.join(', ')}`,
  };
}
