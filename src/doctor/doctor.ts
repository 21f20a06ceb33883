import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { checkCa, checkKubeletCertificates } from './certificates.ts';
import { checkClusterAutoscaler } from './cluster-autoscaler.ts';
import { checkCrds } from './crds.ts';
import { checkDaemonSets } from './daemon-sets.ts';
import { checkDnsAutoscaler } from './dns-autoscaler.ts';
import { checkContextOf, type Check, type DoctorFlags } from './check-context.ts';
import { unknown } from './finding.ts';
import { checkGateway } from './gateway.ts';
import { checkGracePeriod } from './grace-period.ts';
import { checkKubeletPorts } from './kubelet-port.ts';
import { checkMetricsServer } from './metrics-server.ts';
import { checkNodeCidrs } from './node-cidrs.ts';
import { checkNodeNames } from './node-names.ts';
import { checkNodeProxy } from './node-proxy.ts';
import { describeResults, resultOf, type Result } from './report.ts';
import { checkPermissions } from './permissions.ts';
import { checkSpread } from './spread.ts';
import { checkStrayWorkloads } from './stray-workloads.ts';
import { checkTopologyHints } from './topology-hints.ts';
import { print } from '../command-line/output.ts';
import { explain } from '../kube/explain-error.ts';
import { withCluster } from '../admin/with-cluster.ts';

/** In the order in which to fix them. */
const CHECKS: Record<string, Check> = {
  crds: checkCrds,
  rights: checkPermissions,
  gateway: checkGateway,
  'kubelet-port': checkKubeletPorts,
  'kubelet-certificate': checkKubeletCertificates,
  authority: checkCa,
  'node-proxy': checkNodeProxy,
  daemonsets: checkDaemonSets,
  workloads: checkStrayWorkloads,
  'topology-spread': checkSpread,
  'topology-hints': checkTopologyHints,
  'cluster-autoscaler': checkClusterAutoscaler,
  'dns-autoscaler': checkDnsAutoscaler,
  'node-names': checkNodeNames,
  'node-cidrs': checkNodeCidrs,
  'grace-period': checkGracePeriod,
  'metrics-server': checkMetricsServer,
};

export function examine(flags: DoctorFlags): Promise<Result[]> {
  return withCluster(flags, async (client) => {
    // A cluster that is out of reach, or does not know us, is one error and not one for each check.
    await ignoring([FORBIDDEN], client.get('/version'));
    const context = checkContextOf(client, flags);
    const byCheck = await Promise.all(
      Object.entries(CHECKS).map(async ([name, check]) => {
        const findings = await check(context).catch((error: unknown) => [
          unknown(explain(error, client).message),
        ]);
        return findings.map((finding) => resultOf(name, finding));
      }),
    );
    return byCheck.flat();
  });
}

export async function runDoctor(flags: DoctorFlags): Promise<void> {
  const results = await examine(flags);
  const hasFailed = results.some(({ status }) => status === 'failure');
  print(flags, { ok: !hasFailed, results }, describeResults(results));
  if (hasFailed) process.exitCode = 1;
}
