import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Lease } from '../kube/objects.ts';
import { leasePath } from '../controllers/leases/leases.ts';
import { parseDuration } from '../resources/duration.ts';
import type { Check, CheckContext } from './check-context.ts';
import { failure, ok, unknown, warning, type Finding } from './finding.ts';
import { isReady, nodesOf } from './replica-nodes.ts';

const FLAG = 'node-monitor-grace-period';

export interface Grace {
  seconds: number;
  /** The controller manager's flags cannot be seen, so this is only its default. */
  isAssumed: boolean;
}

/** Kubernetes 1.32 raised it. */
export function defaultGraceSeconds(minorVersion: string): number {
  return Number.parseInt(minorVersion) < 32 ? 40 : 50;
}

export function judgeGrace({ seconds, isAssumed }: Grace, intervalSeconds: number): Finding {
  const period = isAssumed ? `the default of ${seconds} s (the real one cannot be seen)` : `${seconds} s`;
  const facts = `Leases are renewed every ${intervalSeconds} s, and the grace period is ${period}`;
  if (seconds >= 2 * intervalSeconds) return ok(facts);
  const remedy = {
    fix: `Start the gateway with --lease-interval=${seconds / 2}s, or kube-controller-manager with --${FLAG}=${2 * intervalSeconds}s.`,
  };
  if (seconds > intervalSeconds) return warning(`${facts}: one late renewal turns a Node Unknown`, remedy);
  return (isAssumed ? warning : failure)(`${facts}: Nodes turn Unknown between renewals`, remedy);
}

async function graceOf({ client, controllerManager }: CheckContext): Promise<Grace> {
  const flags = await controllerManager();
  const given = parseDuration(flags?.get(FLAG) ?? '');
  if (given >= 0) return { seconds: given / 1000, isAssumed: false };
  const { minor } = await client.get<{ minor: string }>('/version');
  return { seconds: defaultGraceSeconds(minor), isAssumed: !flags || flags.has(FLAG) };
}

/** A Node's Lease lasts two of its replica's intervals, and replicas may differ. */
async function intervalsOf({ client, replicas, deviceNodes }: CheckContext): Promise<number[]> {
  const ready = (await deviceNodes()).filter(isReady);
  const samples = (await replicas()).flatMap(
    (replica) => (replica.isLive && nodesOf(replica, ready)[0]) || [],
  );
  const leases = await Promise.all(
    samples.map(({ metadata }) => ignoring([NOT_FOUND], client.get<Lease>(leasePath(metadata.name)))),
  );
  return leases.flatMap((lease) => lease?.spec.leaseDurationSeconds ?? []).map((seconds) => seconds / 2);
}

export const checkGracePeriod: Check = async (context) => {
  const intervals = await intervalsOf(context);
  if (intervals.length === 0)
    return [unknown('no device is connected, so no Lease shows how often it is renewed')];
  return [judgeGrace(await graceOf(context), Math.max(...intervals))];
};
