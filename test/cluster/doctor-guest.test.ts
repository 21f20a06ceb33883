// The harm from devices that only the cluster's owner can end: the doctor finds it, and its commands end it.
import * as assert from 'uvu/assert';
import { doctorOf, found } from '../support/doctor.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { path } from '../support/objects.ts';
import {
  addDeployment,
  addRealNode,
  hintedZones,
  PATIENT_CONTROLLERS,
  placedOn,
  podTemplate,
  spreadOver,
  startPods,
  ZONE,
} from '../support/real-nodes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { online } from '../support/wire-fleet.ts';

const test = suite('motelet doctor, on what devices do to the cluster');
const HOSTNAME = 'kubernetes.io/hostname';
let fleet: Fleet;
let doctor: ReturnType<typeof doctorOf>;

const finds = (check: string, ...patterns: RegExp[]) =>
  until(check, async () => found(await doctor.examine(), check, ...patterns));
const running = (image: string, more: object) => ({ containers: [{ name: 'main', image, ...more }] });

test.before(async (context) => {
  fleet = await startFleet(context, { controlPlane: { controllerManager: PATIENT_CONTROLLERS } });
  doctor = doctorOf(fleet);
  for (const zone of ['a', 'b']) await addRealNode(context, fleet, zone, { labels: { [ZONE]: zone } });
});

test('a Service with topology-mode Auto has its hints again after the fix', async (context) => {
  await addDeployment(context, fleet, 'web', { replicas: 4, ...spreadOver('web', ZONE) });
  await startPods(fleet, await placedOn(fleet, 'web', ['a', 'a', 'b', 'b']));
  const spec = { selector: { app: 'web' }, ports: [{ port: 80 }] };
  const annotations = { 'service.kubernetes.io/topology-mode': 'Auto' };
  await fleet.create('services', 'web', { metadata: { annotations }, spec });
  await fleet.create('services', 'plain', { spec });
  await hintedZones(fleet, 'web', 'a,a,b,b');
  await finds('topology-hints', /^warning: Service default\/web /);

  await online(context, fleet, 'pi');
  // The controller looks at a Service again when that changes.
  let round = 0;
  await hintedZones(fleet, 'web', '', () =>
    fleet.patch('services', 'web', { metadata: { labels: { round: String(round++) } } }),
  );
  await doctor.applyFixes(await finds('topology-hints', /^failure: Service default\/web /));
  await hintedZones(fleet, 'web', 'a,a,b,b');
  await finds('topology-hints', /^ok/);
});

test('a spread over host names that counts devices is whole after the fix', async (context) => {
  await addDeployment(context, fleet, 'hosts', { replicas: 4, ...spreadOver('hosts', HOSTNAME) });
  await addDeployment(context, fleet, 'both', { replicas: 4, ...spreadOver('both', HOSTNAME, ZONE) });
  await addDeployment(context, fleet, 'small', spreadOver('small', HOSTNAME));
  await placedOn(fleet, 'both', ['a', 'a', 'b', 'b']);
  await placedOn(fleet, 'hosts', ['a', 'b']);
  await doctor.applyFixes(
    await finds(
      'topology-spread',
      /^failure: Deployment default\/hosts .* kubernetes.io\/hostname, which leaves 2 of its pods Pending$/,
      /^warning: Deployment default\/small /,
    ),
  );
  await finds('topology-spread', /^ok/);
  await placedOn(fleet, 'hosts', ['a', 'a', 'b', 'b']);
});

test('workloads that tolerate every taint are named, and the fix moves them off devices', async (context) => {
  const tolerations = [{ operator: 'Exists' }];
  const onPi = { matchExpressions: [{ key: HOSTNAME, operator: 'In', values: ['pi'] }] };
  const preferring = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: onPi }] };
  await addDeployment(context, fleet, 'stray', { tolerations, affinity: { nodeAffinity: preferring } });
  await addDeployment(context, fleet, 'pinned', { tolerations, nodeSelector: { [HOSTNAME]: 'pi' } });
  await addDeployment(context, fleet, 'edge', { tolerations, runtimeClassName: 'motelet-default' });
  await fleet.create('statefulsets', 'store', {
    spec: {
      replicas: 0,
      selector: { matchLabels: { app: 'store' } },
      template: podTemplate('store', { tolerations }),
    },
  });
  const job = { template: podTemplate('job', { tolerations, restartPolicy: 'Never' }) };
  await fleet.create('cronjobs', 'nightly', {
    spec: { schedule: '@yearly', suspend: true, jobTemplate: { spec: job } },
  });
  await fleet.create('jobs', 'once', { spec: { ...job, suspend: true } });
  await placedOn(fleet, 'stray', ['pi']);
  const findings = await finds(
    'workloads',
    /^failure: Deployment default\/stray .* Pending on pi$/,
    /^warning: StatefulSet default\/store /,
    /^warning: CronJob default\/nightly /,
    /^warning: Job default\/once /,
  );
  assert.match(findings.pop()!.fix!, /create it again with: .*motelet.dev\/namespace/);
  await doctor.applyFixes(findings);
  await finds('workloads', /^warning: Job default\/once /);
  await until('the pod to be on a real node', async () => {
    const { items } = await fleet.admin.get<any>('/api/v1/pods?labelSelector=app=stray');
    return items.some(({ spec }: any) => ['a', 'b'].includes(spec.nodeName));
  });
});

test('a DNS autoscaler is told to leave devices out, and keeps the selector that it has', async (context) => {
  const image = 'registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.9.0';
  const command = ['/cluster-proportional-autoscaler', '--target=Deployment/coredns'];
  await addDeployment(context, fleet, 'dns', running(image, { command }));
  await addDeployment(
    context,
    fleet,
    'linux',
    running(image, { args: ['--nodelabels=kubernetes.io/os=linux'] }),
  );
  await addDeployment(context, fleet, 'zonal', running(image, { args: [`--nodelabels=${ZONE}=a`] }));
  await doctor.applyFixes(
    await finds('dns-autoscaler', /^warning: .*\/dns counts .* Deployment\/coredns/, /^warning: .*\/linux /),
  );
  await finds('dns-autoscaler', /^ok/);
  const { args } = (await fleet.get('deployments', 'linux')).spec.template.spec.containers[0];
  const selector = args.at(-1).replace('--nodelabels=', '');
  assert.is(selector, 'kubernetes.io/os=linux,!motelet.dev/namespace');
  assert.is((await fleet.kubectl(['get', 'nodes', '-o=name', '-l', selector])).stdout, 'node/a\nnode/b\n');
});

test('an autoscaler that offline devices halt is found, also one that the cloud runs', async (context) => {
  await finds('cluster-autoscaler', /^ok: none was found/);
  await fleet.create('configmaps', 'kube-system/cluster-autoscaler-status');
  await finds('cluster-autoscaler', /^ok: it goes on .*, up to 3 devices$/);
  for (const number of [1, 2, 3, 4]) await fleet.addDevice(`dark-${number}`);
  await finds(
    'cluster-autoscaler',
    /^warning: the cloud's .* more than 3 unready Nodes, and [45] of 5 devices/,
  );
  const image = 'registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.2';
  const args = ['--cloud-provider=aws', '--max-nodes-total=6'];
  await addDeployment(context, fleet, 'scaler', running(image, { args }));
  await doctor.applyFixes(
    await finds(
      'cluster-autoscaler',
      /^failure: Deployment default\/scaler stops scaling/,
      /^warning: Deployment default\/scaler adds no node once 6 are Ready, and counts the 5 devices/,
    ),
  );
  await finds('cluster-autoscaler', /^ok: it goes on even if every device is offline$/);

  await addRealNode(context, fleet, 'vm', {
    labels: { [ZONE]: 'a' },
    spec: { providerID: 'gce://project/a/vm' },
  });
  await doctor.applyFixes(
    await finds('cluster-autoscaler', /^failure: GCE's .* providerID of dark-1, dark-2, dark-3 and 2 more$/),
  );
  await finds('cluster-autoscaler', /^ok: it goes on/);
  await fleet.when('nodes', 'dark-1', ({ spec }) => spec.providerID === 'motelet://default:dark-1');
});

test('a stored name that k3s publishes, and a name that a kubelet has taken too, are failures', async () => {
  await fleet.gateway.stop();
  await fleet.addDevice('db.example.com');
  const { conditions } = (await fleet.get('edgedevices', 'pi')).status;
  await fleet.admin.patch(path('edgedevices', 'db.example.com', 'status'), 'merge', {
    status: { conditions },
  });
  await fleet.startGateway();
  await fleet.when('nodes', 'db.example.com', Boolean);
  await finds('node-names', /^ok/);
  await fleet.create('configmaps', 'kube-system/coredns', {
    data: { NodeHosts: '127.0.0.1 db.example.com\n' },
  });
  const annotations = { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true' };
  await fleet.patch('nodes', 'dark-1', { metadata: { annotations } });
  await finds(
    'node-names',
    /^failure: cluster DNS answers for db.example.com /,
    /^failure: .* kubelet .*: dark-1$/,
  );
});

test.run();
