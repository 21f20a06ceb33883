import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { readConfigFile } from '../../devices/agent/config-file.ts';
import { agentCommand } from '../../src/cli/agent-command.ts';
import { leavesOf } from '../../src/cli/generate/cli-reference.ts';
import { createProgram } from '../../src/cli/program.ts';
import { API_VERSION } from '../../src/resources/names.ts';
import { examplesIn, PAGES } from '../support/manual.ts';
import { BIN, run } from '../support/motelet.ts';
import { hostContainer } from '../support/objects.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the manual');
let fleet: SecureFleet;

test.before(async (context) => {
  fleet = await startSecureFleet(context);
  symlinkSync(resolve('deploy'), join(fleet.directory, 'deploy'));
});

/** What a part of an object that a page shows is a part of, by a key that it has. */
const WHOLES: Record<string, (part: any) => object> = {
  apiVersion: (whole) => whole,
  spec: (part) => ({ apiVersion: API_VERSION, kind: 'EdgeDevice', ...part }),
  roles: (spec) => ({ apiVersion: API_VERSION, kind: 'EdgeDevice', spec }),
  connector: (spec) => ({
    apiVersion: API_VERSION,
    kind: 'Peripheral',
    spec: { deviceName: 'pi-1', ...spec },
  }),
  resources: (part) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    spec: { containers: [hostContainer('true', part)] },
  }),
  podFailurePolicy: (spec) => ({
    apiVersion: 'batch/v1',
    kind: 'Job',
    spec: { ...spec, template: { spec: { restartPolicy: 'Never', containers: [hostContainer('true')] } } },
  }),
};

/** Runs it in a directory that has the checkout's deploy/, and resolves to its output. */
async function shell(script: string) {
  const functions = `motelet() { "${process.execPath}" "${BIN}" "$@"; }; kubectl() { "${fleet.binaries.kubectl}" "$@"; }`;
  const env = { KUBECONFIG: fleet.plane.kubeconfig, HOME: fleet.directory };
  const { code, stdout, stderr } = await run('bash', ['-ec', `${functions}; cd\n${script}`], { env });
  assert.is(code, 0, script + stdout + stderr);
  return stdout;
}

/** The commands of the page's example that has these words. */
function example(page: string, words: string) {
  const text = examplesIn(`docs/${page}.md`, 'sh', 'console').find((each) => each.includes(words))!;
  return text.startsWith('$ ') ? text.match(/(?<=^\$ ).*/gm)!.join('\n') : text;
}

test('getting started works as written, from the token to the revocation', async (context) => {
  const [token, install, use, leave] = examplesIn('docs/getting-started.md', 'sh').slice(2) as [
    string,
    string,
    string,
    string,
  ];
  const made = (await shell(token.replace('mqtts://gateway.example.com', fleet.urls.mqtts))).trim();
  // The service and the chart have tests of their own.
  fleet
    .agentNamed(context, 'pi-1')
    .start(install.replace('TOKEN', made).trim().split('--install ')[1]!.split(' '));
  await fleet.when('pods', 'pi-1', ({ status }) => status.phase === 'Running');
  const output = await shell(use);
  for (const shown of [
    'Hello from pi-1',
    /^(1[89]|2\d)(\.\d+)?$/m,
    'Filesystem',
    '1 device in namespace default: 1 Running',
  ])
    assert.match(output, shown);
  await shell(leave.replace(/^helm .*$/m, ''));
  await until('it to be cut off', async () => (await shell('motelet status pi-1')).includes('revoked'));
});

test('an inventory is imported, a password rotated and the fleet backed up as written', async () => {
  await shell(example('importing', 'inventory.csv'));
  assert.match(await shell('cat logins.json'), '"password"');
  await shell('motelet device add pi-2');
  await shell(example('enrolment', 'rotate-password').replaceAll('pi-1', 'pi-2'));
  assert.is((await fleet.get('edgedevices', 'pi-2')).spec.auth.passwordHashes.length, 1);
  await shell(example('enrolment', '> ca.yaml'));
  assert.match(await shell('cat ca.yaml devices.yaml'), /tls\.key[^]*name: pi-2/);
});

test('a device joins, and is looked at and given a fleet job as written', async (context) => {
  await fleet.createNamespace('shop');
  const [create, agent] = example('enrolment', '--uses 20').split('\n') as [string, string];
  const token = await shell(
    create.replace('mqtts://gateway.example.com', fleet.urls.mqtts).replace('-n edge', '-n shop'),
  );
  fleet
    .agentNamed(context, 'till-1')
    .start([
      '--name=till-1',
      .../--join.*?(?= +#)/.exec(agent)![0].replace('TOKEN', token.trim()).split(' '),
    ]);
  await fleet.when('pods', 'shop/till-1', ({ status }) => status.phase === 'Running');
  assert.match(await shell(example('fleets', 'status -n shop')), '1 device in namespace shop: 1 Running');
  assert.match(await shell(example('fleets', 'df -h').replace('run', 'run -n shop')), 'Filesystem');
});

test("a pool is scaled, and the autoscaler's certificates are made, as written", async () => {
  requirePrograms('openssl');
  assert.match(await shell(example('pools', 'scale pool')), /^spares /m);
  assert.is((await fleet.get('devicepools', 'spares')).spec.replicas, 2);
  await shell(example('pools', 'autoscaler-ca'));
  assert.match(
    await shell('openssl verify -CAfile ca.crt server.crt tls.crt'),
    'server.crt: OK\ntls.crt: OK',
  );
  const { data } = await fleet.get('secrets', 'motelet-autoscaler/autoscaler-client');
  assert.equal(Object.keys(data), ['ca.crt', 'tls.crt', 'tls.key']);
});

test('the API server accepts every manifest, and the agent every config file', async () => {
  await fleet.kubectl(['create', 'namespace', 'edge']);
  const files = readdirSync('deploy/examples').filter((name) => name.endsWith('.yaml'));
  const texts = [
    ...PAGES.flatMap((page) => examplesIn(page, 'yaml')),
    ...files.map((name) => readFileSync(`deploy/examples/${name}`, 'utf8')),
  ];
  const items: any[] = [];
  for (const document of texts.flatMap((text) => parseAllDocuments(text))) {
    const part = document.toJS();
    const key = Object.keys(WHOLES).find((each) => each in part);
    const file = join(scratchDirectory(), 'agent.yaml');
    writeFileSync(file, String(document));
    if (!key)
      readConfigFile(
        file,
        agentCommand().options.map((option) => option.attributeName()),
      );
    // Those are for "motelet device import", whose test reads them.
    else if (!part.apiVersion?.startsWith('aranya')) items.push(WHOLES[key]!(part));
  }
  const named = items.map((item, at) => ({ ...item, metadata: { ...item.metadata, name: `example-${at}` } }));
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: named });
  const { stdout, stderr } = await fleet.kubectl(
    ['create', '--dry-run=server', '--validate=strict', '-f', '-'],
    { input },
  );
  assert.equal([stderr, stdout.trim().split('\n').length], ['', items.length]);
});

test('every command line is one that the program takes', () => {
  const text = PAGES.flatMap((page) => examplesIn(page, 'sh', 'console', 'text'))
    .join('')
    .replaceAll('\\\n', ' ');
  const lines = [...text.matchAll(/^ *(?:\$ )?(?:sudo )?motelet ([^|#>\n]*)/gm)].map(([, line]) => line!);
  assert.ok(lines.length > 40);
  for (const line of lines) {
    const words = execFileSync('sh', ['-c', `printf '%s\\n' ${line}`], { encoding: 'utf8' })
      .trim()
      .split('\n');
    const program = createProgram();
    let isTaken = false;
    for (const [, command] of leavesOf(program)) command.exitOverride().action(() => void (isTaken = true));
    program.exitOverride().parse(words, { from: 'user' });
    assert.ok(isTaken, line);
  }
});

test('every link leads somewhere', () => {
  const anchorsOf = (page: string) =>
    [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(
      ([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page} ${link}`;
      },
    ),
  );
  assert.equal(broken, []);
});

test.run();
