import { posix } from 'node:path';
import { CmdKind, encodeBody, MsgKind, wire } from '../../protocol/envelope.ts';
import { DEFAULT_PATH } from '../../protocol/vocabulary.ts';
import { nextStreamId, type Command } from './command.ts';
import { LINK_LIMITS } from './limits.ts';
import type { Link } from './link.ts';
import { SilenceTimer } from './silence-timer.ts';
import { isDeviceError } from '../../session/errors.ts';

/** arhat cannot stop or find a process, so each carries its stream's id in this variable. */
const MARK = 'MOTELET_STREAM';

/** arhat would run its own versions of these, which lose errors and can crash it. */
const ARHAT_BUILT_INS = new Set(['test', 'tar', 'zip', 'unzip', 'unrar']);

/** Signals every process that inherited the mark $1 with the signal $2, and says if there was one. */
const SIGNAL_SCRIPT = `[ -r /proc/self/environ ] && command -v grep >/dev/null || exit 3
state=gone
for file in $(grep -ls "${MARK}=$1" /proc/[0-9]*/environ); do
  pid=\${file#/proc/}; kill "-$2" "\${pid%/environ}" 2>/dev/null && state=alive
done
echo "$state"`;

export type Signal = keyof typeof wire.SignalCmd.Signal;
export type Liveness = 'alive' | 'gone' | 'unknown';

/** The EXEC for stream `sid`, in a form that `signalProcess` can find again on this device. */
export function execCommand(link: Link, sid: number, exec: wire.ExecOrAttachCmd.$Properties): Command {
  const { command = [], envs } = exec;
  const marked = {
    command: ARHAT_BUILT_INS.has(posix.basename(command[0] ?? '')) ? ['env', ...command] : command,
    envs: { PATH: DEFAULT_PATH, ...envs, [MARK]: String(sid) },
  };
  const body = link.can('kill') ? exec : { ...exec, ...marked };
  return { kind: CmdKind.EXEC, payload: encodeBody(wire.ExecOrAttachCmd, body) };
}

/** Signals a stream's process and its children; NONE only looks for it. Never rejects. */
export async function signalProcess(link: Link, sid: number, signal: Signal): Promise<Liveness> {
  // It would overtake an EXEC that has yet to leave, and find nothing.
  const starting = link.channel.whenSettled(sid);
  if (starting) await starting;
  if (!link.can('kill')) return signalByScript(link, sid, signal);
  const payload = encodeBody(wire.SignalCmd, { sid, signal: wire.SignalCmd.Signal[signal] });
  try {
    return await link.channel.call<Liveness>({ kind: CmdKind.SIGNAL, payload }, MsgKind.DONE, () => 'alive');
  } catch (error) {
    return isDeviceError(error, 'NotFound') ? 'gone' : 'unknown';
  }
}

function signalByScript(link: Link, target: number, signal: Signal): Promise<Liveness> {
  const sid = nextStreamId();
  const command = [
    'sh',
    '-c',
    SIGNAL_SCRIPT,
    'motelet-signal',
    String(target),
    String(wire.SignalCmd.Signal[signal]),
  ];
  const payload = encodeBody(wire.ExecOrAttachCmd, { command, stdout: true, envs: { PATH: DEFAULT_PATH } });
  return new Promise((resolve) => {
    let answer = '';
    const finish = (): void => {
      deadline.stop();
      resolve((['alive', 'gone'] as const).find((word) => answer === `${word}\n`) ?? 'unknown');
    };
    const deadline = new SilenceTimer(link.channel, LINK_LIMITS.replyMs, () => {
      stop();
      finish();
    });
    const stop = link.channel.listen(sid, {
      fail: finish,
      receive({ kind, payload: bytes, complete }) {
        if (kind === MsgKind.DATA && answer.length < 16)
          answer += Buffer.from(bytes.subarray(0, 16)).toString();
        if (complete) finish();
      },
    });
    link.channel.send(sid, { kind: CmdKind.EXEC, payload });
  });
}

/** By device, the streams whose processes were left behind when its link was lost. */
const abandoned = new Map<string, number[]>();

/** Ends the process of a stream that broke off. A device that can kill has done so by itself. */
export function killAbandoned(link: Link, sid: number): void {
  if (link.can('kill')) return;
  const { device } = link.identity;
  if (link.channel.isOpen) void signalByScript(link, sid, 'KILL');
  else abandoned.set(device, [...(abandoned.get(device) ?? []), sid].slice(-LINK_LIMITS.streams));
}

/** Call with the device's next link, or with none if it has been deleted. */
export function killLeftBehind(device: string, link: Link | undefined): void {
  const sids = abandoned.get(device) ?? [];
  abandoned.delete(device);
  if (link) for (const sid of sids) killAbandoned(link, sid);
}
