import { once } from 'node:events';
import { chmodSync, readFileSync, rmSync, statSync } from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { untilReady } from '../../src/dev/demo/local-gateway.ts';
import { packageFile } from '../../src/package/package-file.ts';
import { freePort } from '../../src/dev/ports.ts';
import { complaintsOf, openBrowser, reads } from '../support/browser.ts';
import { logIn } from '../support/dashboard.ts';
import { addSite, createJob, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { service } from '../support/motelet.ts';
import { hostContainer } from '../support/objects.ts';
import { failsWith } from '../support/one-line.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { poolsOf } from '../support/pools.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('the dashboard');
const MARKUP = '<img src=x onerror=alert(1)>';
const SECRET = 'open-sesame';
let page: Page;
let complaints: string[];
let fleet: Fleet;
let north: Login[];
let ui: Awaited<ReturnType<typeof startUi>>;

async function startUi({ defer }: Context, kubeconfig: string, ...flags: string[]) {
  const port = await freePort();
  const args = ['ui', `--kubeconfig=${kubeconfig}`, `--listen=127.0.0.1:${port}`, ...flags];
  const state = join(fleet.directory, `ui-${port}`);
  const process = service(`ui-${port}`, [...args, `--state-dir=${state}`], fleet.directory);
  defer(() => process.stop());
  const start = () => (process.start(), untilReady(process.child, port));
  await start();
  const printed = await until('its address', () => /is at (\S+)\n/.exec(process.logText())?.[1]);
  return {
    process,
    start,
    port,
    state,
    printed,
    bare: `http://127.0.0.1:${port}/`,
    ...(await logIn(printed)),
  };
}

async function visit(context: Context, place = '', { printed } = ui) {
  complaints.length = 0;
  await page.goto('about:blank');
  await page.goto(printed + place);
  context.defer(() => assert.equal(complaints, []));
  await reads(page.getByRole('status'), /^Live$/);
  const names = page.locator('.name');
  const tiles = page.locator('.tile');
  const detail = page.getByLabel('Details');
  return { names, tiles, detail };
}

async function ask(path: string, options: http.RequestOptions = {}) {
  const headers = { cookie: ui.cookie, ...(options.headers as http.OutgoingHttpHeaders) };
  const [response] = await once(
    http.request(new URL(path, ui.url), { agent: false, ...options, headers }).end(),
    'response',
  );
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** A kubeconfig that may only read these kinds, and only in the namespace default. */
async function tenant(name: string, kinds: string, server?: string) {
  await fleet.create('serviceaccounts', name);
  await fleet.plane.kubectl(['create', 'role', name, '--verb=list,watch', `--resource=${kinds}`]);
  await fleet.plane.kubectl([
    'create',
    'rolebinding',
    name,
    `--role=${name}`,
    `--serviceaccount=default:${name}`,
  ]);
  const file = join(fleet.directory, `${name}.kubeconfig`);
  return fleet.plane.writeServiceAccountKubeconfig({ namespace: 'default', name, file, server });
}

test.before(async (context) => {
  page = await openBrowser(context);
  complaints = complaintsOf(page);
  fleet = await startFleet(context);
  north = await addSite(fleet, 'north', 3);
  await simulate(context, fleet, north.slice(0, 2));
  fleet.startAgent(context, north[2]!, ['--allow=host,peripherals']);
  await addSite(fleet, 'south', 1);
  await fleet.createNamespace('shop');
  await fleet.addDevice('shop/till');
  ui = await startUi(context, fleet.plane.kubeconfig);
  await Promise.all(north.map(({ name }) => fleet.nodeReady(name)));
});

test('it counts devices by phase, and narrows them by phase, search and labels', async (context) => {
  const { names, tiles } = await visit(context);
  await reads(tiles, /^4 All 3 Running 1 Pending$/);
  await reads(page.locator('#usage'), /cpu 0 of \d/);
  await tiles.getByText('Pending').click();
  await reads(names, /^south-1$/);
  await page.goBack();
  await page.keyboard.press('/');
  await page.keyboard.type('NORTH -2');
  await reads(names, /^north-2$/);
  await page.getByLabel('Search').clear();
  await page.getByLabel('Labels').fill('site in (north');
  await reads(page.getByRole('alert'), /Expected a selector as kubectl takes it/);
  await page.getByLabel('Labels').fill('site in (north),kubernetes.io/hostname!=north-1');
  await reads(names, /^north-2 north-3$/);
  await page.reload();
  await reads(tiles, /^2 All 2 Running$/);
});

test('it follows a device that comes, connects, leaves and is deleted', async (context) => {
  const { names, detail } = await visit(context, '#selector=site=west&open=default/west-1');
  await reads(detail, /There is no device default\/west-1/);
  const logins = await addSite(fleet, 'west', 1);
  await reads(page.getByRole('option'), /^west-1 Pending/);
  const { advice } = (await fleet.when('edgedevices', 'west-1', ({ status }) => status.advice)).status;
  await detail.getByText(advice[0].action).waitFor();
  const { stop } = await simulate(context, fleet, logins);
  await reads(detail, /Running.* Link State connected since .* Address 127\.0\.0\.1/);
  await stop();
  await reads(page.getByRole('option'), /^west-1 Offline/);
  await reads(detail, /not connected since .* Last left/);
  await fleet.remove('edgedevices', 'west-1');
  await reads(names, /^$/);
});

test("the keyboard opens a device's pods, peripherals and conditions, and no secret is sent", async (context) => {
  const containers = [hostContainer('sleep 600', { env: [{ name: 'TOKEN', value: SECRET }] })];
  await fleet.runPod('app', 'north-3', '', { containers });
  await peripheralsOf(fleet).add('lock', 'north-3', {
    connector: { method: 'absent', target: SECRET, params: { password: SECRET } },
  });
  await peripheralsOf(fleet).add('sign', 'north-3', {
    connector: { method: 'simulated' },
    properties: [{ name: 'text', params: { name: 'text' }, desired: MARKUP }],
    reportInterval: '100ms',
  });
  const { detail } = await visit(context);
  await page.getByLabel('Labels').focus();
  for (const key of ['Tab', 'End', 'ArrowUp', 'Enter']) await page.keyboard.press(key);
  await reads(detail, /default\/north-3 .* default\/app Running .* Conditions .*Ready True .* site=north/);
  await reads(detail, /lock absent .* sign simulated Connected text=<img src=x onerror=alert\(1\)>/);
  assert.is(await detail.locator('img').count(), 0);
  await page.keyboard.press('Escape');
  await detail.waitFor({ state: 'hidden' });

  const firstUpdate = await page.evaluate(async () => {
    const { value } = await (await fetch('api/feed')).body!.getReader().read();
    return new TextDecoder().decode(value);
  });
  for (const sent of [firstUpdate, (await ask('api/device?key=default/north-3')).body]) {
    assert.match(sent, 'north-3');
    assert.not.match(sent, new RegExp(`${SECRET}|sha256:`));
  }
});

test('a fleet job shows its progress, and its results in groups, as text', async (context) => {
  const { detail } = await visit(context, '#tab=jobs');
  await reads(page.getByRole('main'), /No fleet jobs/);
  // Simulated devices act out the echo and skip the test, which the real agent fails.
  const script = 'echo "<b>hello</b>"; test -z x || exit 3';
  await createJob(fleet, 'greet', script, { selector: {}, rollout: { canary: 0, maxFailures: 5 } });
  await page.getByRole('link', { name: 'greet' }).click();
  await jobShows(fleet, 'greet', { succeeded: 2, failed: 1, waiting: 1 });
  await reads(page.getByRole('main'), /greet .* Running .* 2 succeeded, 1 failed, 1 waiting/);
  await reads(detail, /Waiting for 1 device .*south-1 Failed on 1 device exit code 3 north-3 <b>hello<\/b>/);
  await reads(detail, /Succeeded on 2 devices north-1 north-2 <b>hello<\/b>/);
  assert.is(await detail.locator('b').count(), 0);
  await detail.getByRole('link', { name: 'north-3' }).click();
  await reads(detail, /default\/north-3 Running/);
});

test('it shows pools and offers', async (context) => {
  const { names } = await visit(context, '#tab=pools');
  await poolsOf(fleet).create('spare', { replicas: 1, maxSize: 2, pricePerHour: '0.02' });
  await simulate(context, fleet, await addSite(fleet, 'spare', 2));
  await reads(page.getByRole('main'), /spare 1 from 0 to 2 1 active, 1 on standby 0\.02/);
  await page.getByRole('link', { name: 'spare' }).click();
  await reads(names, /^spare-1 spare-2$/);

  const peer = new WireDevice(context, await fleet.addDevice('lender', { peer: true }));
  const platforms = [{ architecture: 'arm64', resources: { cpu: '2', memory: '1Gi', pods: '4' } }];
  peer.status = { offer: wire.Offer.encode({ platforms, prices: { cpu: '0.01' } }).finish() };
  await peer.connect();
  await page.getByRole('link', { name: 'Offers' }).click();
  await reads(page.getByRole('main'), /lender .* Accepted .*arm64.* cpu 0\.01/);
});

test('with -A it shows every namespace, and a page outlasts a restart', async (context) => {
  const all = await startUi(context, fleet.plane.kubeconfig, '-A');
  const { names } = await visit(context, '#search=till', all);
  await reads(names, /^shop\/till$/);
  assert.equal(await all.process.stop(), { code: 0, signal: null });
  await reads(page.getByRole('alert'), /Not updated since .* does not answer/);
  await fleet.remove('edgedevices', 'shop/till');
  await fleet.addDevice('shop/till-2');
  await all.start();
  await reads(names, /^shop\/till-2$/);
  await reads(page.getByRole('status'), /^Live$/);
});

test('a tenant is told what is left out, and when the API server is away', async (context) => {
  const proxy = await startProxy(context, Number(new URL(fleet.admin.server).port));
  const kubeconfig = await tenant('tenant', 'edgedevices,pods', `https://127.0.0.1:${proxy.port}`);
  const own = await startUi(context, kubeconfig, '-A');
  const { names, detail } = await visit(context, '#selector=site=north&open=default/north-1', own);
  await reads(page.getByRole('note'), /this is only default.* Nodes, so their labels.* fleet jobs, so/);
  await reads(names, /^north-1 north-2 north-3$/);
  await reads(detail, /Pods Pod Phase default\/north-1 Running/);

  proxy.cut();
  await reads(page.getByRole('alert'), /Not updated since .* cannot reach the API server/);
  await fleet.addDevice('north-4', { node: { labels: { site: 'north' } } });
  proxy.restore();
  await reads(page.getByRole('status'), /^Live$/);
  assert.is(await names.last().innerText(), 'north-4');
  await failsWith(/may not list and watch EdgeDevices in namespace shop/, [
    'ui',
    `--kubeconfig=${kubeconfig}`,
    '-n',
    'shop',
  ]);
});

test("the page carries none of the gateway's libraries", () => {
  assert.not.match(readFileSync(packageFile('dist/page/main.js'), 'utf8'), 'node_modules');
});

test('it listens only on loopback, only reads, and answers only under a loopback name', async () => {
  for (const address of [':8780', '192.0.2.1:8780', '[::]:8780'])
    await failsWith(/Expected a loopback address/, ['ui', `--listen=${address}`]);
  const cases: [number, http.RequestOptions][] = [
    [200, { headers: { host: 'localhost:9000' } }],
    [200, { headers: { host: `[::1]:${ui.port}` } }],
    [403, { headers: { host: `rebound.example:${ui.port}` } }],
    [403, { headers: { host: '127.0.0.1.example' } }],
    [403, { headers: { origin: 'http://127.0.0.1:1' } }],
    [403, { headers: { 'sec-fetch-site': 'same-site' } }],
    [403, { headers: { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' } }],
    [405, { method: 'POST' }],
    [405, { method: 'OPTIONS' }],
  ];
  for (const [wanted, options] of cases) {
    const { status, headers } = await ask('api/device?key=default/north-1', options);
    assert.is(status, wanted, JSON.stringify(options));
    assert.match(headers['content-security-policy'], "default-src 'none'");
    assert.not(Object.keys(headers).some((name) => name.startsWith('access-control')));
  }
  assert.is((await ask('package.json')).status, 404);
});

test('another site in the same browser can link to it, but not read, load or frame it', async (context) => {
  const html = `<iframe src="${ui.url}"></iframe><a href="${ui.url}">dashboard</a>`;
  const site = http.createServer((_, response) => response.setHeader('content-type', 'text/html').end(html));
  await once(site.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => site.close().closeAllConnections());
  await page.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}/`);
  assert.is(await page.frames()[1]!.locator('#tabs').count(), 0);
  const read = page.evaluate(
    (url) =>
      fetch(`${url}api/usage`).then(
        () => 'read',
        () => 'refused',
      ),
    ui.url,
  );
  const loaded = page.addScriptTag({ url: `${ui.url}main.js` }).then(
    () => 'loaded',
    () => 'refused',
  );
  assert.equal([await read, await loaded], ['refused', 'refused']);
  await page.getByRole('link').click();
  await reads(page.getByRole('status'), /^Live$/);
});

test('without the secret nothing is read, not even where the page is', async () => {
  const { pathname } = new URL(ui.url);
  const paths = [
    '',
    'main.js',
    'api/feed',
    'api/usage',
    'api/job?key=default/greet',
    'api/device?key=default/north-1',
  ];
  for (const path of [
    ...paths.flatMap((each) => [`/${each}`, pathname + each]),
    '/?secret=',
    `/?secret=${'0'.repeat(32)}`,
  ])
    for (const cookie of ['', 'motelet-ui=', `motelet-ui=${'é'.repeat(32)}`]) {
      const { status, headers, body } = await ask(path, { headers: { cookie } });
      assert.is(status, 401, path);
      assert.match(body, 'needs its secret');
      assert.not.match(JSON.stringify([headers, body]), new RegExp(`${pathname}|set-cookie|north`));
    }
  assert.is(
    (await ask('api/usage', { headers: { cookie: `motelet-ui=planted; ${ui.cookie}` } })).status,
    200,
  );
});

test('a server on another port is sent no cookie, and no address', async (context) => {
  await visit(context);
  const seen: string[] = [];
  const site = http.createServer(
    ({ rawHeaders }, response) => (seen.push(...rawHeaders), response.end('hi')),
  );
  await once(site.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => site.close().closeAllConnections());
  const address = `http://127.0.0.1:${(site.address() as AddressInfo).port}/`;
  await page.evaluate((to) => void (location.href = to), address);
  await page.waitForURL(address);
  await page.goto(`${address}api/feed`);
  assert.ok(seen.length > 0);
  assert.not.match(seen.join(), new RegExp(`motelet-ui|${new URL(ui.url).pathname}`));
  assert.is(await page.evaluate(() => document.cookie + localStorage.length), '0');
});

test('bookmarks hold no secret, and work after a restart until the key is deleted', async (context) => {
  const own = await startUi(context, fleet.plane.kubeconfig);
  const key = join(own.state, 'key-v1');
  await page.goto(own.bare);
  await reads(page.locator('body'), /needs its secret/);
  const { names } = await visit(context, '#search=south', own);
  const bookmark = page.url();
  assert.is(bookmark, `${own.url}#search=south`);
  assert.ok((await page.context().cookies(own.url))[0]!.expires > Date.now() / 1000 + 86_400);
  assert.is(statSync(key).mode & 0o777, 0o600);
  await own.process.stop();
  await own.start();
  for (const address of [bookmark, `${own.bare}#search=south`]) {
    await page.goto('about:blank');
    await page.goto(address);
    await reads(names, /^south-1$/);
  }
  await own.process.stop();
  chmodSync(key, 0o644);
  await failsWith(/open to other users/, [
    'ui',
    `--kubeconfig=${fleet.plane.kubeconfig}`,
    `--state-dir=${own.state}`,
  ]);
  rmSync(key);
  await own.start();
  await reads(page.getByRole('alert'), /the secret has changed/);
  await page.reload();
  await reads(page.locator('body'), /needs its secret/);
});

test.run();
