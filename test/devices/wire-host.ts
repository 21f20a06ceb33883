import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import {
  CmdKind,
  decodeEnvelope,
  encodeBody,
  encodeEnvelope,
  MsgKind,
  toNumber,
  wire,
  type Envelope,
} from '../../src/protocol/envelope.ts';
import type { Context } from '../support/suite.ts';

/** As high as a gateway's ids. */
export const FIRST_SID = 2 ** 52;

export const command = (kind: number, sid: number, payload?: Uint8Array, expiresAtMs?: number) =>
  encodeEnvelope({ kind, sid, payload, complete: true, timeMs: expiresAtMs });
export const execBody = (words: string[], more: wire.ExecOrAttachCmd.$Properties = {}) =>
  encodeBody(wire.ExecOrAttachCmd, { command: words, job: true, ...more });
export const ensureBody = (more: wire.PeripheralEnsureCmd.$Properties = {}) =>
  encodeBody(wire.PeripheralEnsureCmd, {
    name: 'boiler',
    connector: { target: 'heater' },
    revision: 7,
    ...more,
  });

function statusLine({ name, state, message, properties }: wire.PeripheralStatusMsg.$Properties) {
  const values = Object.entries(properties ?? {}).map(([key, value]) => `${key}=${value}`);
  return [name, wire.PeripheralStatusMsg.State[state!], message, ...values].filter(Boolean).join(' ');
}

function bodyText({ kind, payload }: Envelope) {
  if (kind === MsgKind.PERIPHERAL_STATUS) return statusLine(wire.PeripheralStatusMsg.decode(payload));
  if (kind === MsgKind.PERIPHERAL_STATUS_LIST)
    return wire.PeripheralStatusListMsg.decode(payload).peripherals.map(statusLine).join();
  if (kind === MsgKind.PERIPHERAL_OPERATION_RESULT)
    return Buffer.concat(wire.PeripheralOperationResultMsg.decode(payload).data).toString();
  if (kind === MsgKind.STATE) return wire.StateMsg.Kind[wire.StateMsg.decode(payload).kind];
  if (kind === MsgKind.NODE_STATUS) return wire.NodeStatusMsg.decode(payload).agent?.capabilities?.join();
  if (kind !== MsgKind.ERROR) return Buffer.from(payload).toString();
  const error = wire.ErrorMsg.decode(payload);
  return `${toNumber(error.code) || wire.ErrorMsg.Kind[error.kind]} ${error.description}`;
}

/** An envelope as docs/protocol.md writes one. */
function describe(envelope: Envelope) {
  const { kind, seq, complete } = envelope;
  return `${MsgKind[kind]} #${seq}${complete ? '!' : ''} ${bodyText(envelope) ?? ''}`.trim();
}

/** Runs wire-host.c. Each method resolves to all that the client did in that call. */
export async function startWireHost({ defer }: Context, program: string) {
  const child = spawn(program);
  const report = text(child.stderr);
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  child.stdin.on('error', () => {});
  defer(async () => {
    child.stdin.end();
    assert.equal([await report, (await closed)[0]], ['', 0]);
  });
  let lastSid = FIRST_SID;
  /** What it published in the last call. */
  const envelopes: Envelope[] = [];
  let mayBeSliced = false;

  async function tell(line: string) {
    const said: string[] = [];
    envelopes.length = 0;
    child.stdin.write(`${line}\n`);
    for (;;) {
      const next = await lines.next();
      if (next.done) throw new Error(`It ended at ${line.slice(0, 400)}: ${await report}`);
      if (next.value === '.') return said;
      if (next.value.startsWith('!')) said.push(next.value);
      else {
        envelopes.push(decodeEnvelope(Buffer.from(next.value, 'hex')));
        if (!mayBeSliced) said.push(describe(envelopes.at(-1)!));
      }
    }
  }
  const receive = (bytes: Uint8Array) => tell(`r${Buffer.from(bytes).toString('hex')}`);
  const send = (kind: number, payload?: Uint8Array, sid = ++lastSid) => receive(command(kind, sid, payload));
  const connect = () => send(CmdKind.NODE_INFO_GET, encodeBody(wire.NodeInfoGetCmd, { kind: 1 }));
  await connect();
  return {
    envelopes,
    receive,
    send,
    connect,
    poll: (nowMs = 0) => tell(`p${nowMs}`),
    disconnect: () => tell('d'),
    requestSleep: () => tell('s'),
    refusePublishing: (isRefusing: boolean) => tell(`b${isRefusing ? 0 : 2 ** 31}`),
    refuseAfter: (publishes: number) => tell(`b${publishes}`),
    /** From then on, what it publishes is only in `envelopes`. */
    limitPayloads: (bytes: number) => ((mayBeSliced = true), tell(`m${bytes}`)),
    setMaxPacketBytes: (bytes: number) => tell(`a${bytes}`),
    setClock: (nowMs: number) => tell(`c${nowMs}`),
    exec: (sid: number, ...body: Parameters<typeof execBody>) => send(CmdKind.EXEC, execBody(...body), sid),
    signal: (sid: number, name: keyof typeof wire.SignalCmd.Signal) =>
      send(CmdKind.SIGNAL, encodeBody(wire.SignalCmd, { sid, signal: wire.SignalCmd.Signal[name] })),
    ensure: (more?: wire.PeripheralEnsureCmd.$Properties) =>
      send(CmdKind.PERIPHERAL_ENSURE, ensureBody(more)),
    operate: (operationId: string, data = '') =>
      send(
        CmdKind.PERIPHERAL_OPERATE,
        encodeBody(wire.PeripheralOperateCmd, {
          peripheralName: 'boiler',
          operationId,
          data: Buffer.from(data),
        }),
      ),
  };
}
