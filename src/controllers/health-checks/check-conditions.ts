import { conditionOf, type Condition } from '../../kube/conditions.ts';
import type { HealthCheck } from '../../resources/role-spec.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { CHECK_PREFIX } from '../../resources/names.ts';
import { isParked } from '../../resources/pool-member.ts';
import { checksOf } from './health-checks.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { checksHash } from '../../protocol/device-checks.ts';

type Verdict = Omit<Required<Condition>, 'type'>;

function failureReason({ command, url }: HealthCheck): string {
  if (command) return 'CommandFailed';
  return url ? 'RequestFailed' : 'PortClosed';
}

function reported(virtual: VirtualNode, check: HealthCheck, hash: string): Verdict | undefined {
  const { agent, checks } = virtual.status;
  const subject = `check "${check.name}"`;
  if (agent !== undefined && !agent?.capabilities.includes('health'))
    return { status: 'Unknown', reason: 'NotSupported', message: `${subject}: this device runs no checks` };
  const result = checks?.hash === hash ? checks.results.find(({ name }) => name === check.name) : undefined;
  switch (result?.state) {
    case 'passing':
      return { status: 'True', reason: 'Passing', message: `${subject} passes` };
    case 'failing':
      return {
        status: 'False',
        reason: failureReason(check),
        message: `${subject} fails: ${result.message}`,
      };
    case 'not allowed':
      return { status: 'Unknown', reason: 'NotAllowed', message: `${subject}: ${result.message}` };
    default:
      return undefined;
  }
}

/** One for each check, in the spec's order. Until a new verdict the last one stands, so a restart flips none. */
export function checkConditions(virtual: VirtualNode): Required<Condition>[] {
  const { spec, status } = virtual.device;
  const hash = checksHash(checksOf(virtual.device));
  return (spec.health?.checks ?? []).map((check) => {
    const type = CHECK_PREFIX + check.name;
    // A device that wakes is judged afresh.
    const stored = isParked(virtual.device) ? undefined : conditionOf(status?.conditions, type);
    const undecided: Verdict = {
      status: 'Unknown',
      reason: 'Undecided',
      message: `check "${check.name}" has no result yet`,
    };
    const { status: state, reason, message } = reported(virtual, check, hash) ?? stored ?? undecided;
    return { type, status: state, reason, message };
  });
}

/** Whether this is the condition of a check that the device no longer has. */
export function isOfRemovedCheck({ spec }: EdgeDevice, { type }: { type: string }): boolean {
  return (
    type.startsWith(CHECK_PREFIX) && !spec.health?.checks.some(({ name }) => CHECK_PREFIX + name === type)
  );
}
