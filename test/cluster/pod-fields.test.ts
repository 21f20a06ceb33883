import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { POD_SPEC } from '../../src/controllers/pods/fields/pod-fields.ts';
import { honour, OF_THE_CLUSTER, type Field } from '../../src/controllers/pods/fields/rule.ts';
import { startDevice } from '../support/devices.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';

const test = suite('fields that confine a pod');
const CONFINED = {
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    controlPlane: {
      apiServer: ['--feature-gates=HostnameOverride=true,UserNamespacesPodSecurityStandards=true'],
    },
  });
  await fleet.createNamespace('strict', { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
  await startDevice(context, fleet, 'agent', await fleet.addDevice('strict/agent'));
});

const confined = (script: string, securityContext: object = {}, more: object = {}) => ({
  containers: [hostContainer(script, { securityContext: { ...CONFINED, ...securityContext }, ...more })],
});

async function refusalOf(key: string) {
  const { status } = await fleet.when('pods', key, (pod) => pod.status.reason);
  assert.equal([status.phase, status.reason], ['Pending', 'UnsupportedField']);
  return status.message;
}

test("the table has exactly the fields of the API server's schema", async () => {
  const { schemas } = (await fleet.admin.get<any>('/openapi/v3/api/v1')).components;
  const resolve = (schema: any): any => {
    const inner = schema.$ref ? schemas[schema.$ref.split('/').at(-1)] : (schema.allOf?.[0] ?? schema.items);
    return inner ? resolve(inner) : schema;
  };
  let compared = 0;
  function compare(field: Field, schema: any, path: string) {
    const { properties } = resolve(schema);
    if (!field.fields) {
      // An object that some runner honours must list its fields, or a new one in it would pass unseen.
      const isHonoured =
        field !== OF_THE_CLUSTER && [field.container, field.process, field.basic].includes(honour);
      return assert.not(properties && isHonoured, `${path} lists no fields`);
    }
    assert.equal({ [path]: Object.keys(field.fields).sort() }, { [path]: Object.keys(properties).sort() });
    compared++;
    for (const [name, inner] of Object.entries(field.fields))
      compare(inner, properties[name], `${path}.${name}`);
  }
  compare(POD_SPEC, schemas['io.k8s.api.core.v1.PodSpec'], 'spec');
  assert.ok(compared > 50);
});

test('hostUsers: false, with which Pod Security lets a pod be root, keeps it Pending', async () => {
  await fleet.runPod('strict/userns', 'agent', '', {
    hostUsers: false,
    ...confined('id -u', { runAsNonRoot: undefined, runAsUser: 0 }),
  });
  assert.match(await refusalOf('strict/userns'), 'cannot honour hostUsers false');
});

test("so do another runtime's class, another system and a host name that a process cannot have", async () => {
  await fleet.create('runtimeclasses', 'gvisor', { handler: 'runsc' });
  const windows = hostContainer('true', { securityContext: { runAsNonRoot: true } });
  const cases = {
    runtimeClassName: { ...confined('true'), runtimeClassName: 'gvisor' },
    'os.name': { containers: [windows], os: { name: 'windows' } },
    hostnameOverride: { ...confined('true'), hostnameOverride: 'other' },
    'securityContext.seLinuxOptions': confined('true', { seLinuxOptions: { level: 's0:c1' } }),
  };
  for (const [field, spec] of Object.entries(cases)) {
    await fleet.runPod(`strict/${field.toLowerCase()}`, 'agent', '', spec);
    assert.match(await refusalOf(`strict/${field.toLowerCase()}`), `cannot honour ${field}`);
  }
});

test('a class of any name runs if its handler is ours, also one that is made again', async () => {
  await fleet.create('runtimeclasses', 'edge', { handler: 'kata' });
  await fleet.runPod('strict/classy', 'agent', '', { ...confined('true'), runtimeClassName: 'edge' });
  await refusalOf('strict/classy');
  await fleet.remove('runtimeclasses', 'edge');
  await fleet.create('runtimeclasses', 'edge', { handler: 'motelet' });
  await fleet.podPhase('strict/classy', 'Succeeded');
});

test('a restricted pod runs as a process with all that it asks for', async () => {
  const script = 'test $(id -u) != 0 && grep -E "CapEff|NoNewPrivs" /proc/self/status';
  await fleet.runPod('strict/kept', 'agent', '', { ...confined(script), os: { name: 'linux' } });
  assert.not(condition(await fleet.podPhase('strict/kept', 'Succeeded'), 'motelet.dev/FieldsIgnored'));
  const { stdout } = await fleet.kubectl(['logs', '-n', 'strict', 'kept']);
  assert.is(stdout, 'CapEff:\t0000000000000000\nNoNewPrivs:\t1\n');
});

test("a basic device is sent a restricted pod or command only at its EdgeDevice's word, and the pod says so", async (context) => {
  const basic = (await startDevice(context, fleet, 'basic', await fleet.addDevice('strict/basic')))!;
  const sent = basic.commands.length;
  const run = () =>
    asOperator(fleet, 'run', '-n', 'strict', '-l', 'kubernetes.io/hostname=basic', '--', 'true');
  await fleet.runPod('strict/plain', 'basic', '', confined('true'));
  const [, fields] = /list (.*) in the EdgeDevice's spec.pod.ignoreFields$/.exec(
    await refusalOf('strict/plain'),
  )!;
  const ignoreFields = fields!.split(', ').sort();
  assert.equal(
    ignoreFields,
    ['allowPrivilegeEscalation', 'capabilities.drop', 'runAsNonRoot'].map(
      (name) => `securityContext.${name}`,
    ),
  );
  assert.match((await run()).stdout, 'spec.pod.ignoreFields');
  assert.is(basic.commands.length, sent);
  await fleet.patch('edgedevices', 'strict/basic', parse(example('pod-fields', 'ignoreFields')));
  const pod = await fleet.podPhase('strict/plain', 'Succeeded');
  assert.ok(condition(pod, 'motelet.dev/FieldsIgnored').message.endsWith(ignoreFields.join(', ')));
  assert.is((await run()).code, 0);
});

test('a pod that runs is not stopped for a field, but is not sent again to a device that has lost it', async (context) => {
  const agent = fleet.startAgent(
    context,
    await fleet.addDevice('forgetful', { pod: { ignoreFields: ['hostUsers'] } }),
  );
  await fleet.runPod('begun', 'forgetful', 'sleep 600', { hostUsers: false, restartPolicy: 'Always' });
  const { uid } = (await fleet.when('pods', 'begun', isReady)).metadata;
  await fleet.patch('edgedevices', 'forgetful', { spec: { pod: { ignoreFields: null } } });
  await fleet.when(
    'edgedevices',
    'forgetful',
    ({ metadata, status }) => status.observedGeneration === metadata.generation,
  );
  assert.is((await fleet.kubectl(['exec', 'begun', '--', 'true'])).code, 0);
  await agent.kill();
  writeFileSync(join(agent.stateDirectory, 'pods', uid, 'pod.json'), 'damaged');
  agent.start();
  const pod = await fleet.when('pods', 'begun', ({ status }) => status.message);
  assert.match(pod.status.message, 'cannot honour hostUsers false');
  assert.not(isReady(pod));
  await fleet.patch('edgedevices', 'forgetful', { spec: { pod: { ignoreFields: ['hostUsers'] } } });
  await fleet.when('pods', 'begun', (each) => isReady(each) && !each.status.message);
});

test("a process's limit is named on the pod, in an Event and on the device while it runs, with the fix", async () => {
  const resources = { limits: { memory: '64Mi', 'ephemeral-storage': '1Mi' } };
  await fleet.runPod('strict/limited', 'agent', '', confined('sleep 600', {}, { resources }));
  const { message } = condition(
    await fleet.podPhase('strict/limited', 'Running'),
    'motelet.dev/LimitsNotEnforced',
  );
  assert.match(
    message,
    /ephemeral-storage is not enforced.*memory is not enforced.*To fix: .*container image/,
  );
  assert.is((await fleet.event('limited', 'LimitNotEnforced')).message, message);
  const device = await fleet.when('edgedevices', 'strict/agent', ({ status }) => status.advice);
  assert.is(condition(device, 'LimitsEnforced').message, message);
  const { stdout } = await asOperator(fleet, 'status', 'agent', '-n', 'strict');
  assert.match(stdout, /Problem: resources.limits.*\nTo do: .*container image/);
  await fleet.remove('pods', 'strict/limited');
  const mended = await fleet.when('edgedevices', 'strict/agent', ({ status }) => !status.advice);
  assert.is(condition(mended, 'LimitsEnforced').status, 'True');
});

test.run();
