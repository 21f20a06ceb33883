import { posix } from 'node:path';
import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { DEFAULT_PATH } from '../../../protocol/vocabulary.ts';
import type { JobSignal, Liveness } from '../../../session/jobs.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import { LINK_LIMITS } from '../channel/limits.ts';
import type { Link } from '../channel/link.ts';
import { SilenceTimer } from '../channel/silence-timer.ts';

/** arhat cannot stop or find a process, so each carries its stream's id in this variable. */
export const MARK = 'MOTELET_STREAM';

/** arhat would run its own versions of these, which lose errors and can crash it. */
const ARHAT_BUILT_INS = new Set(['test', 'tar', 'zip', 'unzip', 'unrar']);

/** Signals every process that inherited the mark $1 with the signal $2, and says if there was one. */
const SIGNAL_SCRIPT = `[ -r /proc/self/environ ] && command -v grep >/dev/null || exit 3
state=gone
for file in $(grep -ls "${MARK}=$1" /proc/[0-9]*/environ); do
  pid=\${file#/proc/}; kill "-$2" "\${pid%/environ}" 2>/dev/null && state=alive
done
echo "$state"`;

/** The EXEC for a device without the capability "kill", so that a script can find its process again. */
export function markedExec(
  sid: number,
  exec: wire.ExecOrAttachCmd.$Properties,
): wire.ExecOrAttachCmd.$Properties {
  const { command = [], envs } = exec;
  return {
    ...exec,
    command: ARHAT_BUILT_INS.has(posix.basename(command[0] ?? '')) ? ['env', ...command] : command,
    envs: { PATH: DEFAULT_PATH, ...envs, [MARK]: String(sid) },
  };
}

export function signalByScript(link: Link, target: number, signal: JobSignal): Promise<Liveness> {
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
