// A Node's proxy refuses loopback, so this needs an address of its own.
import { GATEWAY_ADDRESS, hasOwnNetwork } from '../support/own-network.ts';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { doctorOf, found } from '../support/doctor.ts';
import { startFleet } from '../support/fleet.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("the permission to one Node's proxy");

test('reaches only that Node, but for port-forward; doctor names each such binding, and its fix removes that', async (context) => {
  if (!hasOwnNetwork)
    throw new MissingProgramError('it takes root, unshare and ip to have a network of its own');
  // With flags it is not a borrowed one, whose API server is outside this network.
  const fleet = await startFleet(context, { controlPlane: { apiServer: [] } });
  await fleet.gateway.stop();
  await fleet.startGateway([
    `--kubelet=${GATEWAY_ADDRESS}:${fleet.ports.kubelet}`,
    `--advertise-address=${GATEWAY_ADDRESS}`,
  ]);
  for (const name of ['mine', 'theirs']) {
    fleet.startAgent(context, await fleet.addDevice(name));
    await fleet.podPhase(name, 'Running');
  }
  async function bind(name: string, ...rule: string[]) {
    await fleet.kubectl(['create', 'clusterrole', name, '--verb=get,create', ...rule]);
    await fleet.kubectl([
      'create',
      'clusterrolebinding',
      name,
      `--clusterrole=${name}`,
      `--serviceaccount=default:${name}`,
    ]);
  }
  await bind('default', '--resource=nodes/proxy', '--resource-name=mine');
  await bind('ported', '--resource=nodes/proxy', '--resource-name=https:theirs:10250');
  await bind('everywhere', '--resource=nodes/proxy');
  await bind('real', '--resource=nodes/proxy', '--resource-name=worker-1');
  await bind('scraper', '--resource=nodes/metrics', '--resource-name=mine');
  const account = { namespace: 'default', name: 'default', file: join(fleet.directory, 'user.kubeconfig') };
  const user = new KubeClient(
    Credentials.load({ kubeconfig: await fleet.plane.writeServiceAccountKubeconfig(account) }),
  );
  context.defer(() => user.close());
  const proxy = '/api/v1/nodes/mine/proxy';
  const { items } = await until('the binding to hold', () => user.get<any>(`${proxy}/pods`));
  assert.equal(
    items.map(({ metadata }: any) => metadata.name),
    ['mine'],
  );
  assert.match(
    await user.get(`${proxy}/containerLogs/default/theirs/host`).catch(String),
    'not known on this node',
  );
  for (const [path, problem] of [
    ['exec/default/theirs/host?command=true&output=1', 'you must specify a command'],
    ['attach/default/theirs/host?output=1', 'you must specify'],
  ])
    assert.match(await user.upgrade(`${proxy}/${path}`, 'v4.channel.k8s.io').catch(String), problem!);
  const doctor = doctorOf(fleet);
  const findings = found(
    await doctor.examine(),
    'node-proxy',
    /^warning: ClusterRoleBinding default gives ServiceAccount default\/default nodes\/proxy on mine,/,
    /^warning: ClusterRoleBinding ported .* on theirs,/,
  );
  await doctor.applyFixes(findings);
  found(await doctor.examine(), 'node-proxy', /^ok/);
});

test.run();
