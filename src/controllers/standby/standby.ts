import type { WorkQueue } from '../../kube/work-queue.ts';
import { isParked } from '../../resources/pool-member.ts';
import { askingQueue } from '../asking-queue.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { DeviceError } from '../../session/errors.ts';
import type { DeviceSession } from '../../session/device-session.ts';

const RETRY_MS = 5000;

/** Whether its owner's park or wake command has yet to run, for what its pool wants now. */
function needsCommand({ device, session, status: { standby } }: VirtualNode): boolean {
  const placement = device.status?.pool;
  if (!session?.standby) return false;
  if (!standby) return placement !== undefined;
  const hasFailedEarlier =
    standby.problem !== '' && placement !== undefined && standby.turn !== placement.turn;
  return standby.parked !== isParked(device) || hasFailedEarlier;
}

/** Whether a device that is waking may have its Node, which is then Ready from the start. */
export function isAwake(virtual: VirtualNode): boolean {
  const { standby } = virtual.status;
  return (
    virtual.session !== undefined &&
    virtual.answeredInTurn === virtual.device.status?.pool?.turn &&
    !(needsCommand(virtual) || standby?.running || standby?.problem) &&
    virtual.status.health?.ready !== 'unhealthy'
  );
}

/** Tells devices that their pool has parked or woken them. */
export function standbyOrders(virtualNodes: VirtualNodes): WorkQueue {
  /** A link looks open for a while after its device has lost power. */
  async function checkLink(virtual: VirtualNode, session: DeviceSession, turn: number): Promise<void> {
    await session.refresh().catch((error: unknown) => {
      if (!(error instanceof DeviceError)) throw error;
    });
    virtual.dispatch({ type: 'answered', turn });
  }

  function question(virtual: VirtualNode, session: DeviceSession): Promise<void> | undefined {
    const { state, turn = 0 } = virtual.device.status?.pool ?? {};
    if (virtual.status.standby?.running) return undefined;
    if (needsCommand(virtual)) return session.standby?.put({ park: isParked(virtual.device), turn });
    return state === 'Waking' && virtual.answeredInTurn !== turn
      ? checkLink(virtual, session, turn)
      : undefined;
  }

  const ask = (virtual: VirtualNode, session: DeviceSession): Promise<number> | undefined =>
    question(virtual, session)?.then(
      () => (needsCommand(virtual) ? RETRY_MS : 0),
      () => RETRY_MS,
    );

  const queue = askingQueue({ name: 'standby', virtualNodes, ask });
  virtualNodes.onChange(({ virtual }) => {
    if (virtual.device.status?.pool ?? virtual.status.standby) queue.add(virtual.key);
  });
  return queue;
}
