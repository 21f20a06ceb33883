import { CmdKind, decodeBody, encodeBody, wire } from '../../../protocol/envelope.ts';
import { printable } from '../../../protocol/text.ts';
import type { ServiceDial } from '../../../session/services.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import { type Command } from '../channel/command.ts';
import type { Link } from '../channel/link.ts';
import { carryConnection } from './port-forward.ts';

export function decodeServiceDial(link: Link, body: Uint8Array): ServiceDial {
  const { ticket, key, port } = decodeBody(wire.ServiceDialMsg, body);
  const answer = (refusal?: string): Command => ({
    kind: CmdKind.SERVICE_CONNECT,
    payload: encodeBody(wire.ServiceConnectCmd, { ticket, refusal }),
  });
  return {
    key: printable(key, 128),
    port,
    accept: (connection, signal) => carryConnection(link, { command: answer(), connection }, signal),
    reject: (message) => link.channel.send(nextStreamId(), answer(message)),
  };
}
