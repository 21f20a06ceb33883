import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Link } from '../channel/link.ts';
import { MARK, markedExec } from './processes.ts';

/** The device ends the pause by itself after this, whatever becomes of the gateways. */
const MAX_PAUSE_SECONDS = 15;

/** Stops the processes that carry the mark $1 for $2 seconds, or until it is ended. It looks twice, as one may fork. */
export const PAUSE_SCRIPT = `[ -r /proc/self/environ ] && command -v grep >/dev/null && command -v sleep >/dev/null || exit 3
pids=
trap '[ -z "$pids" ] || kill -CONT $pids' EXIT
trap exit HUP INT PIPE TERM
for turn in 1 2; do
  for file in $(grep -ls "${MARK}=$1" /proc/[0-9]*/environ); do
    pid=\${file#/proc/}; pid=\${pid%/environ}
    grep -qs '^State:.[Tt]' /proc/$pid/status || { pids="$pids $pid"; kill -STOP $pid; }
  done
done
echo paused
[ -z "$pids" ] || { sleep $2 & wait; }`;

/**
 * arhat loses what a job writes, and its exit code, while it has no connection. A job that is paused does neither.
 * `isPaused` resolves when the device has answered, or the link has ended.
 */
export function pauseJob(link: Link, target: number): { sid: number; isPaused: Promise<boolean> } {
  const sid = nextStreamId();
  const command = ['sh', '-c', PAUSE_SCRIPT, 'motelet-pause', String(target), String(MAX_PAUSE_SECONDS)];
  const isPaused = new Promise<boolean>((resolve) => {
    link.channel.listen(sid, {
      fail: () => resolve(false),
      receive({ kind, payload, complete }) {
        const hasSaidSo = kind === MsgKind.DATA && Buffer.from(payload).toString().startsWith('paused');
        if (hasSaidSo || complete) resolve(hasSaidSo);
      },
    });
    const payload = encodeBody(wire.ExecOrAttachCmd, markedExec(sid, { command, stdout: true }));
    link.channel.act(sid, { kind: CmdKind.EXEC, payload }).catch(() => resolve(false));
  });
  return { sid, isPaused };
}
