import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { isDeviceError } from '../../../session/errors.ts';
import type { JobSignal, Liveness } from '../../../session/jobs.ts';
import type { Command } from '../channel/command.ts';
import type { Link } from '../channel/link.ts';

/** The EXEC for stream `sid`, in a form that `signalProcess` can find again on this device. */
export function execCommand(link: Link, sid: number, exec: wire.ExecOrAttachCmd.$Properties): Command {
  const body = link.quirks.processes?.mark(sid, exec) ?? exec;
  return { kind: CmdKind.EXEC, payload: encodeBody(wire.ExecOrAttachCmd, body) };
}

/** Signals a stream's process and its children; NONE only looks for it. Never rejects. */
export async function signalProcess(link: Link, sid: number, signal: JobSignal): Promise<Liveness> {
  // It would overtake an EXEC that has yet to leave, and find nothing.
  const starting = link.channel.whenSettled(sid);
  if (starting) await starting;
  const { processes } = link.quirks;
  if (processes) return processes.signal(sid, signal);
  const payload = encodeBody(wire.SignalCmd, { sid, signal: wire.SignalCmd.Signal[signal] });
  try {
    return await link.channel.call<Liveness>({ kind: CmdKind.SIGNAL, payload }, MsgKind.DONE, () => 'alive');
  } catch (error) {
    return isDeviceError(error, 'NotFound') ? 'gone' : 'unknown';
  }
}
