import type { CommandStreams, Transfer } from '../../../kubelet/backend.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { ExecRequest } from '../../../session/exec.ts';
import { execOf, explained } from './request-errors.ts';

/** For each device. None has more streams open at once. */
const MAX_ORPHANS = 256;

/** By device, the commands that were left running when its session ended. */
const orphans = new Map<string, number[]>();

/** An exec on the device. Its result is the exit code. */
export function runCommand(session: DeviceSession, request: ExecRequest): Transfer<CommandStreams, number> {
  const exec = execOf(session);
  const { device } = session.identity;
  const onOrphan = (sid: number): void =>
    void orphans.set(device, [...(orphans.get(device) ?? []), sid].slice(-MAX_ORPHANS));
  return (streams, signal) => explained(exec.run(request, streams, signal, onOrphan));
}

/** Call with the device's next session, or with none if it has been deleted. */
export function killOrphans(device: string, session: DeviceSession | undefined): void {
  if (session && !session.isOpen) return;
  for (const sid of orphans.get(device) ?? []) session?.exec?.killOrphan(sid);
  orphans.delete(device);
}
