import { CREDIT_WINDOW } from '../../../protocol/credit.ts';
import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { type DeviceError, isDeviceError, LinkError, NotRunError } from '../../../session/errors.ts';
import { acts, type Command } from '../channel/command.ts';
import { noAnswer, outcomeOf, decodeError } from '../channel/errors.ts';
import { LINK_LIMITS } from '../channel/limits.ts';
import type { Link } from '../channel/link.ts';
import { SilenceTimer } from '../channel/silence-timer.ts';
import { StreamInput } from './stream-input.ts';
import { StreamOutput, type Sinks } from './stream-output.ts';

export interface StreamRequest extends Sinks {
  sid: number;
  command: Command;
  /** Called once the device has begun, with the way to send it input. */
  onStart?: (input: StreamInput) => void;
  onOutput?: () => void;
  /** Its first envelope may be a long time coming, as that of a followed log. */
  mayStaySilent?: boolean;
}

/** How the device ended a stream. */
export interface StreamEnd {
  started: boolean;
  error?: DeviceError;
}

export function tooManyStreams(link: Link): string | undefined {
  return link.openStreams >= LINK_LIMITS.streams
    ? `the device has its limit of ${LINK_LIMITS.streams} open streams`
    : undefined;
}

/**
 * Opens a stream and resolves when the device has ended it and all output has gone to the sinks.
 * It rejects if `signal` aborts, the link is lost or the device breaks the protocol.
 */
export async function runStream(link: Link, request: StreamRequest, signal: AbortSignal): Promise<StreamEnd> {
  const { sid, command } = request;
  const whyFull = tooManyStreams(link);
  if (whyFull) throw new LinkError(whyFull);
  signal.throwIfAborted();
  let finish: (end: StreamEnd) => void = () => {};
  let fail: (error: unknown) => void = () => {};
  const ended = new Promise<StreamEnd>((resolve, reject) => {
    finish = resolve;
    fail = reject;
  });
  // The link may end while the command has yet to leave.
  ended.catch(() => {});
  const hasCredit = link.can('credit');
  const input = new StreamInput(sid, link.quirks.inputRepeater());
  const output = new StreamOutput(link, request, fail, hasCredit ? { creditFor: sid } : 'pause');
  const onAbort = (): void => fail(signal.reason);
  let deadline: SilenceTimer | undefined;
  let started = false;
  const stopListening = link.channel.listen(sid, {
    fail,
    grant: (bytes) => input.grant(bytes),
    receive(envelope) {
      output.take(envelope);
      request.onOutput?.();
      if (envelope.complete)
        return finish({
          started,
          error: envelope.kind === MsgKind.ERROR ? decodeError(envelope.payload) : undefined,
        });
      if (started) return;
      started = true;
      deadline?.stop();
      input.open();
      request.onStart?.(input);
    },
  });
  link.openStreams++;
  signal.addEventListener('abort', onAbort);
  try {
    await link.channel.act(sid, {
      ...command,
      credit: hasCredit ? CREDIT_WINDOW : 0,
      isInteractive: true,
      signal,
    });
    if (!started && !request.mayStaySilent)
      deadline = new SilenceTimer(link.channel, LINK_LIMITS.replyMs, () => fail(noAnswer()));
    const end = await ended;
    if (isDeviceError(end.error, 'Expired') && !started) throw new NotRunError(end.error.message);
    return end;
  } catch (error) {
    if (error instanceof NotRunError) throw error;
    link.channel.closeStream(sid);
    throw acts(command) ? outcomeOf(error) : error;
  } finally {
    link.openStreams--;
    link.noteWork();
    signal.removeEventListener('abort', onAbort);
    deadline?.stop();
    stopListening();
    input.close();
    output.close();
  }
}

/** Returns a function that resizes the stream's terminal. */
export function terminalResizer(link: Link, sid: number): (size: { columns: number; rows: number }) => void {
  let repeat: NodeJS.Timeout | undefined;
  return ({ columns, rows }) => {
    const payload = encodeBody(wire.TerminalResizeCmd, { cols: columns, rows });
    const send = (): void => link.channel.send(sid, { kind: CmdKind.TTY_RESIZE, payload });
    send();
    clearTimeout(repeat);
    const { resizeRepeatMs } = link.quirks;
    if (resizeRepeatMs) repeat = setTimeout(send, resizeRepeatMs).unref();
  };
}
