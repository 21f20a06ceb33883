import type { IncomingMessage } from 'node:http';
import type { Call } from '../call.ts';
import type { CommandQuery } from '../query.ts';
import type { Channel } from './channel.ts';

export interface CommandChannels {
  stdin?: Channel;
  stdout?: Channel;
  stderr?: Channel;
  resize?: Channel;
}

export interface CommandConnection {
  /** Resolves once the caller has opened all that it asked for. If it never does, the call is aborted. */
  channels: Promise<CommandChannels>;
  /** Sends the Status behind what the socket already holds, and resolves when the socket has closed. */
  close(status: object): Promise<void>;
}

/** Carries one connection to its end, and resolves to what went wrong, if anything. Never rejects. */
export type Forward = (port: number, connection: Channel) => Promise<string | undefined>;

/** Each method either throws before it has answered, or switches protocols. */
export interface Transport {
  acceptCommand(request: IncomingMessage, query: CommandQuery, call: Call): CommandConnection;
  /** The function returned must be called at once. It resolves when the socket and all work have ended. */
  acceptPortForward(
    request: IncomingMessage,
    query: URLSearchParams,
    call: Call,
  ): (forward: Forward) => Promise<void>;
}
