import { problemOf } from '../resources/offer-check.ts';
import { keyOf } from '../kube/objects.ts';
import { specPatch } from '../kube/overrides.ts';
import type { Advertisement } from '../resources/advertisement.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';
import { patchNamed } from './named-objects.ts';

export interface DecisionFlags extends ClusterFlags {
  output?: 'json';
}

export function decide(name: string, decision: 'Accept' | 'Refuse', flags: DecisionFlags): Promise<void> {
  return withCluster(flags, async (client, namespace) => {
    const current = await patchNamed<Advertisement>(client, 'advertisements', { namespace, name }, (each) => {
      const problem = decision === 'Accept' && problemOf(each.spec.offer);
      if (problem) throw new Error(`that offer cannot be accepted: ${problem}`);
      return specPatch(each, { decision });
    });
    const offer = keyOf(current);
    print(
      flags,
      { offer, decision },
      decision === 'Accept'
        ? `Accepted ${offer}. Its Nodes appear in a moment.`
        : `Refused ${offer}. Its Nodes are drained.`,
    );
  });
}
