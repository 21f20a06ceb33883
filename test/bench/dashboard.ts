import { randomBytes } from 'node:crypto';
import type { Page } from 'playwright-core';
import type { Lists } from '../../src/dashboard/messages.ts';
import { DashboardServer } from '../../src/dashboard/server.ts';
import { complaintsOf, openBrowser } from '../support/browser.ts';
import { device, fedStore, node, pod } from '../support/fed-store.ts';
import type { Context } from '../support/suite.ts';
import { median, percentile, report, timed } from './report.ts';

const DEVICES = 10_000;
const CHANGES_A_SECOND = 500;
const FRAMES = 600;
const SEARCHES = 50;
const ADVICE = [{ reason: 'Silent', problem: 'it fell silent', action: 'check its power and network' }];

/** The real server over a store that is fed directly. `churn` changes devices' phases until the end. */
async function serveFleet({ defer }: Context) {
  const { store, feed } = fedStore();
  const put = (at: number, status: object = {}) =>
    feed(
      'devices',
      `a/pi-${at}`,
      device(`a/pi-${at}`, { agent: { name: 'motelet', version: '0.1.0' }, ...status }),
    );
  for (let count = 0; count < DEVICES; count++) {
    // Out of order, so that the page has to sort them.
    const at = (count * 7919) % DEVICES;
    put(at);
    feed('nodes', `pi-${at}`, node(`pi-${at}`, `a/pi-${at}`));
    feed('pods', `a/pi-${at}`, pod(`a/pi-${at}`, `pi-${at}`));
  }
  const lists: Lists = { jobs: [], pools: [], offers: [] };
  const scope = { server: 'a fed store', namespace: 'a', leftOut: [] };
  const server = new DashboardServer(
    {
      scope,
      store,
      trouble: undefined,
      lists: () => lists,
      results: async () => undefined,
    },
    randomBytes(32),
  );
  defer(() => server.close());
  function churn() {
    let dice = 1;
    const timer = setInterval(() => {
      for (let change = 0; change < CHANGES_A_SECOND / 10; change++) {
        dice = (dice * 48_271) % 2_147_483_647;
        put(1 + (dice % (DEVICES - 1)), change % 10 ? {} : { phase: 'Unknown', advice: ADVICE });
      }
    }, 100);
    defer(() => clearInterval(timer));
  }
  return { url: await server.listen({ host: '127.0.0.1', port: 0 }), put, churn };
}

/** The time between frames, while each scrolls on by about a screen. */
function scrollThrough(page: Page) {
  return page.evaluate(async (frames) => {
    const list = document.getElementById('device-list')!;
    const times = [await new Promise(requestAnimationFrame)];
    for (let frame = 1; frame <= frames; frame++) {
      list.scrollTop = (list.scrollHeight * frame) / frames;
      times.push(await new Promise(requestAnimationFrame));
    }
    list.scrollTop = 0;
    return times.slice(1).map((time, at) => time - times[at]!);
  }, FRAMES);
}

/** From each new search to the end of the frame that shows its result. */
function search(page: Page) {
  return page.evaluate(async (searches) => {
    const input = document.getElementById('search') as HTMLInputElement;
    const times: number[] = [];
    for (let round = 0; round < searches; round++) {
      input.value = ['pi', 'pi-1', 'pi-12', 'silent', ''][round % 5]!;
      const start = performance.now();
      const applied = new Promise((resolve) => addEventListener('hashchange', resolve, { once: true }));
      input.dispatchEvent(new Event('input'));
      await applied;
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      times.push(performance.now() - start);
    }
    return times;
  }, SEARCHES);
}

/** Returns a function that gives the CPU time of the page's thread since its last call, which other load hardly changes. */
async function cpuMeter(page: Page) {
  const tools = await page.context().newCDPSession(page);
  await tools.send('Performance.enable', { timeDomain: 'threadTicks' });
  let earlierMs = 0;
  return async () => {
    const { metrics } = await tools.send('Performance.getMetrics');
    const spentMs = metrics.find(({ name }) => name === 'TaskDuration')!.value * 1000 - earlierMs;
    earlierMs += spentMs;
    return spentMs;
  };
}

export async function dashboard(context: Context) {
  const { url, put, churn } = await serveFleet(context);
  const page = await openBrowser(context);
  const complaints = complaintsOf(page);
  const shows = (words: string) =>
    page.waitForFunction(
      (wanted) => document.querySelector('[role=option]')?.textContent?.includes(wanted),
      words,
    );
  const loadMs = await timed(() => page.goto(url).then(() => shows('pi-0')));
  report('from opening the page to its list of 10,000 devices', loadMs, 'ms', { under: 2000 });
  churn();
  const cpuMs = await cpuMeter(page);
  const frames = await scrollThrough(page);
  report("the page's CPU time for a frame", (await cpuMs()) / FRAMES, 'ms', { under: 16 });
  report(`a frame while scrolling, with ${CHANGES_A_SECOND} changes a second: median`, median(frames), 'ms', {
    under: 20,
  });
  report('95th percentile', percentile(frames, 0.95), 'ms', { under: 50 });
  report('from a keystroke to its result, 95th percentile', percentile(await search(page), 0.95), 'ms', {
    under: 100,
  });
  report("the page's CPU time for a keystroke", (await cpuMs()) / SEARCHES, 'ms');
  const delays: number[] = [];
  for (let round = 0; round < 20; round++) {
    const phase = round % 2 ? 'Running' : 'Offline';
    delays.push(await timed(() => (put(0, { phase }), shows(phase))));
  }
  report('from a change in the store to the page, at worst', Math.max(...delays), 'ms', { under: 1000 });
  report('rows in the document', await page.getByRole('option').count(), '', { under: 100 });
  if (complaints.length > 0) throw new Error(complaints.join('\n'));
}
