// What the seeded fault test throws at a fleet. Each fault resolves to whether it met anything to disturb.
import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { isOver } from '../../src/kube/pod-facts.ts';
import type { Fleet, Login } from './fleet.ts';
import { startMachine } from './machine.ts';
import { hostContainer, isReady } from './objects.ts';
import { linesOf, sharedDirectory } from './processes.ts';
import { scratchDirectory } from './scratch.ts';
import { copyState } from './state-copy.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';
import { until } from './until.ts';

export const TIMEOUT = { timeoutMs: 120_000 };

export type TroubledDevice = Awaited<ReturnType<typeof startTroubledDevice>>;

export interface Scene {
  fleet: Fleet;
  device: TroubledDevice;
  gateway: { kill(): Promise<unknown>; start(): Promise<unknown> };
  random: (limit: number) => number;
}

export type Fault = (scene: Scene) => Promise<boolean>;

/** Our agent, on a machine of its own and behind a link of its own. */
export async function startTroubledDevice(context: Context, fleet: Fleet, login: Login) {
  const stateDirectory = join(scratchDirectory(), 'state');
  const workDirectory = sharedDirectory();
  // Hundreds of pods leave more than the process can remove in the moment of its exit.
  for (const each of [stateDirectory, workDirectory])
    context.defer(() => rm(each, { recursive: true, force: true }));
  const machine = await startMachine(context);
  const link = await startProxy(context, Number(new URL(login.url).port));
  const url = `mqtt://127.0.0.1:${link.port}`;
  const agent = fleet.startAgent(
    context,
    { ...login, url },
    ['--allow=host,exec', '--keepalive=5s', `--state-dir=${stateDirectory}`, `--work-dir=${workDirectory}`],
    machine.enter,
  );
  await fleet.when('pods', login.name, isReady);
  return {
    name: login.name,
    machine,
    link,
    agent,
    stateDirectory,
    /** The times in which the outcome of a job could be lost, and by a restore its log. */
    losses: [] as { kind: 'reboot' | 'restore'; from: number; to: number }[],
    /** By name, the file in which each pod that a fault has brought along counts its runs. */
    targets: new Map<string, string>(),
  };
}

const traffic = ({ link: { bytes } }: TroubledDevice) => bytes.up + bytes.down;

function halfOpen(end: 'near' | 'far'): Fault {
  return async ({ device: { link } }) => {
    const { connections } = link;
    if (link.closeOnly(end) === 0) return false;
    return until('the device to connect anew', () => link.connections > connections, TIMEOUT);
  };
}

export const LINK_FAULTS: Record<string, Fault> = {
  async cut({ device: { link }, random }) {
    const wasOpen = link.closeOnly('near') > 0;
    link.cut();
    await sleep(random(1200));
    link.restore();
    return wasOpen;
  },
  /** The long ones outlast the keepalive, so that what was held back arrives after its connection has been given up. */
  async stall({ device: { link }, random }) {
    const resume = link.stall();
    await sleep(random(4) === 0 ? 9000 : 500 + random(2500));
    return resume() > 0;
  },
  closedAtDevice: halfOpen('near'),
  closedAtGateway: halfOpen('far'),
  async slow({ device, random }) {
    const before = traffic(device);
    device.link.shape = { bitsPerSecond: 50_000, roundTripMs: 1500 };
    await sleep(2000 + random(3000));
    device.link.shape = undefined;
    return traffic(device) > before;
  },
};

/** Adds a pod that is sure to be in the fault's way. */
async function addTarget({ fleet, device }: Scene, script: string, needs?: string) {
  const name = `target-${device.name}-${device.targets.size}`;
  const runs = join(sharedDirectory(), 'runs');
  const volumeMounts = needs && [{ name: 'late', mountPath: '/late' }];
  device.targets.set(name, runs);
  await fleet.runPod(name, device.name, '', {
    volumes: needs && [{ name: 'late', hostPath: { path: needs, type: 'Directory' } }],
    containers: [hostContainer(`echo >>${runs}; ${script}`, { volumeMounts })],
  });
  return {
    runs: () => linesOf(runs).length,
    when: (check: (pod: any) => unknown) => fleet.when('pods', name, check, TIMEOUT.timeoutMs),
  };
}

export const MACHINE_FAULTS: Record<string, Fault> = {
  async agent({ device: { agent }, random }) {
    await (random(3) === 0 ? agent.stop() : agent.kill());
    await sleep(random(1200));
    agent.start();
    return true;
  },
  async gateway({ gateway, random }) {
    await gateway.kill();
    await sleep(random(1200));
    await gateway.start();
    return true;
  },
  async reboot(scene) {
    const { agent, machine, losses } = scene.device;
    const target = await addTarget(scene, 'trap "exit 0" TERM; sleep 600 & wait');
    await target.when(isReady);
    const from = Date.now();
    if (scene.random(2)) await agent.stop();
    machine.signalAll('SIGTERM');
    await sleep(200 + scene.random(600));
    await machine.reset();
    await agent.child.exited;
    losses.push({ kind: 'reboot', from, to: Date.now() });
    agent.start();
    assert.is((await target.when(isOver)).status.reason, 'Interrupted');
    return true;
  },
  async restore(scene) {
    const { agent, stateDirectory, losses } = scene.device;
    const late = join(sharedDirectory(), 'late');
    const target = await addTarget(scene, 'true', late);
    await target.when(({ status }) => status.containerStatuses[0].state.waiting.message.includes(late));
    const from = Date.now();
    await agent.kill();
    const restore = copyState(stateDirectory);
    mkdirSync(late);
    agent.start();
    await target.when(isOver);
    await sleep(scene.random(1000));
    await agent.kill();
    restore();
    losses.push({ kind: 'restore', from, to: Date.now() });
    agent.start();
    return target.runs() === 1;
  },
};
