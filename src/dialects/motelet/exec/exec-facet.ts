import type { Writable } from 'node:stream';
import { RequestError, type CommandStreams, type LogQuery } from '../../../kubelet/backend.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { isDeviceError } from '../../../session/errors.ts';
import type {
  ContainerRef,
  ExecFacet,
  ExecRequest,
  ForwardedConnection,
  LogRef,
} from '../../../session/exec.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Link } from '../channel/link.ts';
import { carryConnection } from './port-forward.ts';
import { runRemote } from './remote-command.ts';
import { runStream, tooManyStreams } from './stream.ts';

export class MoteletExec implements ExecFacet {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  get whyFull(): string | undefined {
    return tooManyStreams(this.#link);
  }

  run(
    request: ExecRequest,
    streams: CommandStreams,
    signal: AbortSignal,
    onOrphan: (sid: number) => void,
  ): Promise<number> {
    const onBreak = (sid: number): void => {
      if (this.#link.channel.isOpen) this.killOrphan(sid);
      else if (!this.#link.can('kill')) onOrphan(sid);
    };
    return runRemote(this.#link, { ...request, onBreak }, streams, signal);
  }

  killOrphan(sid: number): void {
    // A device that can kill has done so by itself.
    void this.#link.quirks.processes?.signal(sid, 'KILL');
  }

  attach({ podUid, container }: ContainerRef, streams: CommandStreams, signal: AbortSignal): Promise<number> {
    return runRemote(this.#link, { podUid, container }, streams, signal);
  }

  async logs(source: LogRef, query: LogQuery, output: Writable, signal: AbortSignal): Promise<void> {
    const { follow, previous, timestamps, since, tailLines = -1, limitBytes = -1 } = query;
    const payload = encodeBody(wire.LogsCmd, {
      ...source,
      follow,
      previous,
      timestamp: timestamps,
      tailLines,
      bytesLimit: limitBytes,
      ...(since !== undefined && {
        since: new Date(since).toISOString(),
        maxAgeMs: Math.max(0, Math.round(Date.now() - since)),
      }),
    });
    const request = { sid: nextStreamId(), command: { kind: CmdKind.LOGS, payload }, mayStaySilent: follow };
    const { error } = await runStream(this.#link, { ...request, stdout: output, stderr: output }, signal);
    if (!source.podUid && isDeviceError(error, 'NotFound'))
      throw new RequestError('invalid', this.#link.quirks.noOwnLog);
    if (error) throw error;
  }

  portForward({ podUid, port, connection }: ForwardedConnection, signal: AbortSignal): Promise<void> {
    const payload = encodeBody(wire.PortForwardCmd, { podUid, network: 'tcp', port });
    return carryConnection(
      this.#link,
      { command: { kind: CmdKind.PORT_FORWARD, payload }, connection },
      signal,
    );
  }
}
