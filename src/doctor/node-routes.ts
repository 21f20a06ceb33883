import { conditionOf } from '../kube/conditions.ts';
import { FORBIDDEN, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { rangesOf } from '../kube/shared-range.ts';
import { KINDNET } from '../kube/address-type.ts';
import type { Check } from './check-context.ts';
import { failure, warning, type Finding } from './finding.ts';

const hasInternalIp = ({ status }: Node): boolean =>
  status?.addresses?.some(({ type }) => type === 'InternalIP') ?? false;
const lacksRoute = ({ status }: Node): boolean =>
  conditionOf(status?.conditions, 'NetworkUnavailable')?.reason === 'NoRouteCreated';

/** Finds what tries to route the ranges of devices' Nodes, which lead nowhere. */
export const checkNodeRoutes: Check = async ({ client, deviceNodes }) => {
  const ranged = (await deviceNodes()).filter((node) => rangesOf(node).length > 0);
  const findings: Finding[] = [];
  if (
    ranged.some(hasInternalIp) &&
    (await ignoring([NOT_FOUND, FORBIDDEN], client.get(pathOf('daemonsets', KINDNET))))
  )
    findings.push(
      failure("kindnet routes devices' ranges through the gateway's address, and exits where it cannot", {
        fix: 'Start the gateway with --address-type=ExternalIP.',
      }),
    );
  const unrouted = ranged.filter(lacksRoute).length;
  if (unrouted > 0)
    findings.push(
      warning(
        `the cloud's route controller keeps failing to route ${unrouted} of the devices' Nodes, and marks them NetworkUnavailable`,
        {
          fix: "Where the network plugin can do without cloud routes, start the cloud's controller manager with --configure-cloud-routes=false. Otherwise keep devices in a cluster of their own.",
        },
      ),
    );
  return findings;
};
