import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { delimiter, join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { readConfigFile } from '../../devices/agent/cli/config-file.ts';
import { settingsFrom, type GatewayFlags } from '../../src/gateway/settings.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { motelet } from '../support/motelet.ts';
import { failsWith } from '../support/one-line.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { hostPort, mqttUrl } from '../../src/command-line/address-values.ts';

const test = suite('the command line');
const directory = scratchDirectory();
const MISSING = join(directory, 'missing');
/** With no cluster to be found, a gateway that got past its checks would still open no listener. */
const env = { HOME: directory, KUBECONFIG: MISSING };
const GATEWAY = ['gateway', '--http=127.0.0.1:0', '--kubelet=127.0.0.1:0', `--state-dir=${directory}`];
const CONFIG = 'url: mqtt://127.0.0.1:1\nallow: [host, exec]\nextInfo:\n  - label: sité\n    value: 1.10\n';
let files = 0;

function fileOf(content: string | Buffer) {
  const path = join(directory, `file-${++files}`);
  writeFileSync(path, content);
  return path;
}

function setVariable({ defer }: Context, name: string, value: string) {
  const before = process.env[name];
  process.env[name] = value;
  defer(() => (before === undefined ? delete process.env[name] : (process.env[name] = before)));
}

const configOf = (content: string | Buffer) =>
  readConfigFile(fileOf(content), ['url', 'allow', 'passwordFile']);

function kubeconfigOf(name: string, server: string) {
  const config = {
    clusters: [{ name, cluster: { server } }],
    users: [{ name: 'admin', user: {} }],
    contexts: [{ name, context: { cluster: name, user: 'admin', namespace: name } }],
    'current-context': name,
  };
  return fileOf(JSON.stringify(config));
}

test('help, the version and the CRDs are printed without a cluster', async () => {
  assert.match((await motelet(['--version'], { env })).stdout, /^\d+\.\d+\.\d+\S*\n$/);
  const help = await motelet(['device', 'add', '--help'], { env });
  assert.is(help.code, 0);
  assert.match(help.stdout, /MOTELET_NODE_NAME[^]*Example:/);
  const crds = parseAllDocuments((await motelet(['crds'], { env })).stdout).map((each) => each.toJS());
  assert.ok(crds.some(({ metadata }) => metadata.name === 'edgedevices.motelet.dev'));
});

test('a wrong command, flag or value gives one line that says what to do', async () => {
  const cases: [RegExp, string[]][] = [
    [/Did you mean gateway.*motelet --help/, ['gatway']],
    [/Did you mean --listen.*motelet gateway --help/, [...GATEWAY, '--lisen=x']],
    [/unknown option/, [...GATEWAY, '--\u001b[2J\r']],
    [/--listen.*the schemes are/, [...GATEWAY, '--listen=tcp://127.0.0.1:1']],
    [/--http.*HOST:PORT/, [...GATEWAY, '--http=8080']],
    [/--lease-interval.*with its unit/, [...GATEWAY, '--lease-interval=10']],
    [/a host name or an IP address/, [...GATEWAY, '--tls-name=a b']],
    [/an address or a range/, [...GATEWAY, '--proxy-protocol-from=balancer']],
    [/pass both/, [...GATEWAY, `--tls-cert=${MISSING}`]],
    [/must be a PEM certificate/, [...GATEWAY, `--tls-cert=${fileOf('x')}`, `--tls-key=${fileOf('x')}`]],
    [/choose another --state-dir/, [...GATEWAY, `--state-dir=${fileOf('')}/below`]],
    [/missing required argument.*motelet device add --help/, ['device', 'add']],
    [/cannot name a device; use/, ['device', 'add', 'Pi_1']],
    [/KEY=VALUE/, ['device', 'add', 'pi', '--label=site']],
    [/whole number from 1/, ['simulate', '--url=mqtt://127.0.0.1:1', '--devices=0']],
  ];
  for (const [advice, args] of cases) await failsWith(advice, args, { env });
});

test('a password in a URL is refused without being repeated', async () => {
  const { stderr } = await motelet(['agent', '--url=mqtt://pi:hunter2@127.0.0.1:1'], { env });
  assert.match(stderr, 'without a username or password');
  assert.not.match(stderr, 'hunter2');
});

test('a missing, empty or broken kubeconfig gives one line that says what to do', async () => {
  await failsWith(/missing.*--kubeconfig/, GATEWAY, { env });
  for (const file of [fileOf(''), fileOf('kind: Config'), fileOf('a: [\nb'), kubeconfigOf('a', 'no url')]) {
    await failsWith(/--kubeconfig/, ['device', 'add', 'pi', `--kubeconfig=${file}`], { env });
  }
  const kubeconfig = kubeconfigOf('a', 'https://127.0.0.1:1');
  assert.throws(() => Credentials.load({ kubeconfig, context: 'b' }), /no context "b".*get-contexts/);
});

test('a KUBECONFIG of several files is merged as kubectl does: the first wins, and a missing one is skipped', (context) => {
  const first = kubeconfigOf('a', 'https://127.0.0.1:1');
  const second = kubeconfigOf('b', 'https://127.0.0.1:2');
  const list = [MISSING, fileOf(''), first, second, kubeconfigOf('a', 'https://127.0.0.1:3')];
  setVariable(context, 'KUBECONFIG', list.join(delimiter));
  const chosen = [{}, { context: 'b' }, { kubeconfig: second }].map((choice) => Credentials.load(choice));
  assert.equal(
    chosen.map(({ server, namespace }) => `${namespace} ${server.port}`),
    ['a 1', 'b 2', 'b 2'],
  );
});

test('plaintext beyond loopback is refused before any port is opened', async ({ defer }) => {
  const occupant = createServer();
  await once(occupant.listen(0, '127.0.0.1'), 'listening');
  defer(() => occupant.close());
  const busy = [...GATEWAY, `--http=127.0.0.1:${(occupant.address() as AddressInfo).port}`];
  await failsWith(/port is in use.*--http/, busy, { env });
  await failsWith(/use mqtts, or pass --allow-plaintext/, [...busy, '--listen=mqtt://0.0.0.0:0'], { env });
  const variables = {
    ...env,
    MOTELET_LISTEN: 'mqtt://127.0.0.1:0,ws://[::]:0',
    MOTELET_ALLOW_PLAINTEXT: 'false',
  };
  await failsWith(/use wss, or pass --allow-plaintext/, busy, { env: variables });
});

test('only loopback, or --allow-plaintext, lets a plaintext listener pass', () => {
  const check = (host: string, allowPlaintext = false) =>
    settingsFrom({
      listen: [mqttUrl(`mqtt://${host}`)],
      kubelet: hostPort('127.0.0.1:1'),
      allowPlaintext,
    } as GatewayFlags);
  for (const host of ['127.0.0.1', '127.8.9.1', '[::1]', 'localhost'])
    assert.is(check(host).listen[0]!.port, 1883);
  for (const host of ['0.0.0.0', '[::]', '127.example.com', 'localhost.example.com']) {
    assert.throws(() => check(host), /in the clear/);
    assert.is(check(host, true).listen.length, 1);
  }
});

test('a variable stands in for its flag, is named when it is wrong, and yields to the flag', async () => {
  const withVariable = (value: string) => ({ env: { ...env, MOTELET_LEASE_INTERVAL: value } });
  await failsWith(/MOTELET_LEASE_INTERVAL.*duration/, GATEWAY, withVariable('soon'));
  await failsWith(/kubeconfig/, [...GATEWAY, '--lease-interval=1s'], withVariable('soon'));
  await failsWith(/kubeconfig/, GATEWAY, withVariable(''));
  await failsWith(/--device is missing/, ['agent', '--allow=host'], {
    env: { ...env, MOTELET_URL: 'mqtt://127.0.0.1:1' },
  });
});

test('the agent names the flag that is missing or wrong', async () => {
  const flags = [
    '--url=mqtt://127.0.0.1:1',
    '--device=edge/pi',
    `--password-file=${MISSING}`,
    '--allow=host',
  ];
  for (const flag of flags) {
    const others = flags.filter((each) => each !== flag);
    await failsWith(new RegExp(`${flag.split('=')[0]} is missing`), ['agent', ...others], { env });
  }
  await failsWith(/ENOENT.*--password-file/, ['agent', ...flags], { env });
  await failsWith(/is empty/, ['agent', ...flags, `--password-file=${fileOf('\n')}`], { env });
  await failsWith(/one or more of: containers, host/, ['agent', ...flags, '--allow=host,root'], { env });
  await failsWith(/NAMESPACE\/NAME/, ['agent', ...flags, '--device=pi'], { env });
  await failsWith(
    /file-\d+:2: keepalive cannot be "60".*unit/,
    ['agent', `--config=${fileOf('allow: host\nkeepalive: 60')}`],
    { env },
  );
});

test("the agent's config reads the same however an editor saved it, and keeps values as typed", () => {
  const windows = `\uFEFF${CONFIG.replaceAll('\n', '\r\n')}`;
  const utf16 = () => Buffer.from(windows, 'utf16le');
  for (const content of [CONFIG, windows, utf16(), utf16().swap16()]) {
    const { flags, extInfo } = configOf(content);
    assert.equal([flags.get('url')!.value, flags.get('allow')!.value], ['mqtt://127.0.0.1:1', 'host,exec']);
    assert.match(flags.get('allow')!.place, /:2$/);
    assert.equal(extInfo, [
      { target: 'LABEL', key: 'sité', type: 'STRING', operator: 'SET', source: { value: '1.10' } },
    ]);
  }
  assert.throws(() => configOf(Buffer.from(CONFIG, 'latin1')), /save it as UTF-8/);
  assert.throws(() => configOf(Buffer.from('url: x\n', 'utf16le')), /save it as UTF-8/);
});

test('a config may be empty, leave values out, and spell keys as flags', () => {
  for (const content of ['', '# nothing\n', '---\n', '---\n# url: x\n', 'url:\nextInfo:\n']) {
    assert.equal(configOf(content), { flags: new Map(), extInfo: [] }, content);
  }
  for (const key of ['password-file', 'password_file', 'passwordFile']) {
    assert.is(configOf(`${key}: no`).flags.get('passwordFile')!.value, 'no');
  }
});

test('a mistake in the config is told in one line, with its line number', () => {
  const cases = {
    'url: a\nulr: b': /:2: unknown key "ulr"; the keys are url/,
    'passwordFile: a\n\npassword-file: b': /:3: "passwordFile" is given twice/,
    'url: a\nallow:\n\t- host': /:3: Tabs/,
    '\nurl: [a]': /:2: expected a single value/,
    '- url': /:1: expected lines of/,
    'url: a\n---\nurl: b': /:2: .*one document/,
    'extInfo:\n  - label: a\n    value: b\n  - label: c': /:4: .*exactly one of value, file, command/,
    'extInfo:\n  - {label: a, annotation: a, value: b}': /:2: .*exactly one of label, annotation/,
    'extInfo:\n  - label: a\n    value: b\n    operator: times': /:4: expected one of set, add, minus/,
    'extInfo:\n  - label: a\n    command: uname -r': /:3: expected a list/,
    'extInfo:\n  - label: a\n    command: []': /:3: .*program/,
    'extInfo:\n  - {label: a, value}': /:2: .*exactly one of value/,
  };
  for (const [content, problem] of Object.entries(cases)) {
    assert.throws(
      () => configOf(content),
      ({ message }: Error) => problem.test(message) && !message.includes('\n'),
      content,
    );
  }
});

test.run();
