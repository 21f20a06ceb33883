import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ARHAT } from '../support/arhat.ts';
import { startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { startSlowLink } from '../support/slow-link.ts';
import type { Context } from '../support/suite.ts';
import { median, report, timed } from './report.ts';

const MIB = 2 ** 20;
const SLOW_LINK = { bitsPerSecond: 10_000_000, roundTripMs: 200 };
const STALL_MS = 5000;
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

async function countIntact(fleet: Fleet, pod: string, { count, mib }: { count: number; mib: number }) {
  const intact = { in: 0, out: 0 };
  for (let index = 0; index < count; index++) {
    const input = randomBytes(mib * MIB);
    const file = join(fleet.directory, 'payload');
    const sent = await fleet.kubectl(['exec', '-i', pod, '--', 'sha256sum'], { input });
    if (sent.code === 0 && sent.stdout.startsWith(sha256(input))) intact.in++;
    writeFileSync(file, input);
    const received = await fleet.kubectl(['exec', pod, '--', 'cat', file]);
    if (received.code === 0 && received.bytes.equals(input)) intact.out++;
  }
  for (const [direction, good] of Object.entries(intact)) {
    report(`${pod}: intact of ${count} transfers of ${mib} MiB ${direction}`, good, '', { atLeast: count });
  }
}

export async function integrity(context: Context) {
  const fleet = await startFleet(context);
  await startDevice(context, fleet, 'agent', await fleet.addDevice('agent'));
  await countIntact(fleet, 'agent', { count: 50, mib: 32 });
  const kind = ARHAT ? 'arhat' : 'basic';
  await startDevice(context, fleet, kind, await fleet.addDevice(kind));
  await countIntact(fleet, kind, { count: 20, mib: 4 });
}

/** From a fresh start, to the peak over the stall and the whole transfer that follows it. */
export async function stalledReader(context: Context) {
  for (const direction of ['out', 'in']) {
    const fleet = await startFleet(context);
    const agent = fleet.startAgent(context, await fleet.addDevice('agent'));
    await fleet.when('pods', 'agent', isReady);
    await fleet.kubectl(['exec', 'agent', '--', 'true']);
    const processes = Object.entries({ gateway: fleet.gateway, agent }).map(([name, service]) => {
      return { name, service, before: service.residentBytes(), peak: 0 };
    });
    const sampler = setInterval(
      () => processes.forEach((each) => (each.peak = Math.max(each.peak, each.service.residentBytes()))),
      20,
    );
    const show = (when: string) => {
      for (const { name, before, peak } of processes)
        report(`1 GiB ${direction}: the ${name} grows ${when} by`, (peak - before) / MIB, 'MiB', {
          under: 32,
        });
    };
    const script =
      direction === 'out' ? 'head -c 1G /dev/zero' : `sleep ${STALL_MS / 1000 + 2}; head -c 1G > /dev/null`;
    const caller = fleet.spawnKubectl(context, [
      'exec',
      ...(direction === 'in' ? ['-i'] : []),
      'agent',
      '--',
      'sh',
      '-c',
      script,
    ]);
    const ended = once(caller, 'close');
    if (direction === 'in')
      for (let count = 0, block = Buffer.alloc(MIB); count < 1024; count++) caller.stdin.write(block);
    caller.stdin.end();
    await sleep(STALL_MS);
    if ((await fleet.kubectl(['exec', 'agent', '--', 'echo', 'alive'])).stdout !== 'alive\n')
      throw new Error('another stream was held up');
    show('in the stall');
    caller.stdout.resume();
    if ((await ended)[0] !== 0) throw new Error('the transfer failed');
    clearInterval(sampler);
    show('in all');
  }
}

export async function slowLink(context: Context) {
  const fleet = await startFleet(context);
  const url = `mqtt://127.0.0.1:${await startSlowLink(context, fleet.ports.mqtt, SLOW_LINK)}`;
  await startDevice(context, fleet, 'agent', { ...(await fleet.addDevice('agent')), url });
  const here = join(fleet.directory, 'here');
  const there = `agent:${join(fleet.directory, 'there')}`;
  const bytes = 24 * MIB;
  writeFileSync(here, randomBytes(bytes));
  const typist = fleet.spawnKubectl(context, ['exec', '-i', 'agent', '--', 'cat']);
  const echo = () => timed(() => (typist.stdin.write('x'), once(typist.stdout, 'data')));
  await echo();
  for (const [direction, args] of Object.entries({ in: [here, there], out: [there, here] })) {
    let copyMs = 0;
    const copying = timed(async () => {
      if ((await fleet.kubectl(['cp', ...args])).code !== 0) throw new Error('the copy failed');
    }).then((ms) => (copyMs = ms));
    const echoes: number[] = [];
    while (!copyMs) echoes.push(await echo());
    await copying;
    report(
      `kubectl cp ${direction}: share of the link filled`,
      (100 * bytes * 8000) / copyMs / SLOW_LINK.bitsPerSecond,
      '%',
      { atLeast: 80 },
    );
    report("a keystroke's echo meanwhile, median", median(echoes), 'ms');
  }
}
