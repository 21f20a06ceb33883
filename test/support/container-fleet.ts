import type { EdgeDeviceSpecInput } from '../../src/resources/edge-device.ts';
import { BUSYBOX, requireBoxes, type Box } from './box.ts';
import { startFleet, type FleetOptions } from './fleet.ts';
import { GATEWAY_ADDRESS } from './own-network.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';
import { until } from './until.ts';

export type ContainerFleet = Awaited<ReturnType<typeof startContainerFleet>>;

/** Shell that runs until it is asked to end. */
export const IDLE = 'trap "exit 0" TERM; sleep 3600 & wait';

export function busybox(script: string, more: object = {}) {
  return { name: 'main', image: BUSYBOX, command: ['sh', '-c', script], ...more };
}

export function waiting(pod: any, index = 0) {
  return pod.status.containerStatuses?.[index]?.state.waiting;
}

/** A fleet whose gateway boxes can reach. The test file must import `own-network.ts` first. */
export async function startContainerFleet(context: Context, options: FleetOptions = {}) {
  requireBoxes();
  const fleet = await startFleet(context, options);

  /** A Ready device whose agent runs on the box, with a link that can be cut. */
  async function addBoxDevice(
    scope: Context,
    box: Box,
    name: string,
    { allow = 'containers', spec = {} as EdgeDeviceSpecInput, flags = [`--engine=${box.socket}`] } = {},
  ) {
    const login = await fleet.addDevice(name, { ...spec, pod: { allocatable: 100, ...spec.pod } });
    const link = await startProxy(scope, fleet.ports.mqtt, GATEWAY_ADDRESS);
    const url = `mqtt://${GATEWAY_ADDRESS}:${link.port}`;
    const agent = fleet.startAgent(scope, { ...login, url }, [`--allow=${allow}`, ...flags], box.enter);
    await fleet.nodeReady(login.name);
    return Object.assign(agent, { link, login: { ...login, url } });
  }

  return {
    ...fleet,
    addBoxDevice,
    /** A pod that runs the script once in busybox. `spec` is laid over that. */
    runContainer: (key: string, nodeName: string, script: string, spec: object = {}) =>
      fleet.runPod(key, nodeName, '', { containers: [busybox(script)], ...spec }),
    /** Resolves to the waiting state of its first container, once that has this reason. */
    waitsWith: async (pod: string, reason: string) =>
      waiting(
        await fleet.when('pods', pod, (each) => waiting(each)?.reason === reason && waiting(each).message),
      ),
    /** Waits until the script, run in the pod, prints exactly this. */
    shows: (pod: string, script: string, expected: string) =>
      until(`${script} to print ${JSON.stringify(expected)}`, async () => {
        const { stdout, stderr } = await fleet.kubectl(['exec', pod, '--', 'sh', '-c', script]);
        return stdout === expected || Promise.reject(new Error(stdout + stderr));
      }),
    /** Its log, once it has succeeded. */
    async outputOf(pod: string, ...flags: string[]) {
      await fleet.podPhase(pod, 'Succeeded');
      return (await fleet.kubectl(['logs', pod, ...flags])).stdout;
    },
  };
}
