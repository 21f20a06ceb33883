import type { EdgeDeviceSpecInput } from '../../src/resources/edge-device.ts';
import type { Fleet, Login } from './fleet.ts';
import { isReady } from './objects.ts';
import { writeNodeStatus } from './real-nodes.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';

/** Our agent behind a link that the test can cut. Resolves once its host pod is Ready. */
export async function linkedAgent(
  context: Context,
  fleet: Fleet,
  name: string,
  spec: EdgeDeviceSpecInput = {},
) {
  return linkAgent(
    context,
    fleet,
    await fleet.addDevice(name, { connectivity: { offlineAfter: '200ms' }, ...spec }),
  );
}

export async function linkAgent(context: Context, fleet: Fleet, login: Login) {
  const { name, url } = login;
  const link = await startProxy(context, Number(new URL(url).port));
  const agent = fleet.startAgent(context, { ...login, url: `mqtt://127.0.0.1:${link.port}` });
  await fleet.when('pods', name, isReady);
  async function goOffline() {
    link.cut();
    await fleet.when('nodes', name, (node) => !isReady(node));
  }
  /** The gateway makes the Node Unknown 30 s after its last heartbeat, so this dates that back. */
  async function goUnreachable() {
    await goOffline();
    const lastHeartbeatTime = new Date(Date.now() - 28_000).toISOString();
    await writeNodeStatus(fleet, name, { conditions: [{ type: 'Ready', lastHeartbeatTime }] });
    await fleet.when('nodes', name, ({ spec }) =>
      spec.taints.some(({ key }: any) => key.endsWith('/unreachable')),
    );
  }
  return { agent, link, goOffline, goUnreachable };
}
