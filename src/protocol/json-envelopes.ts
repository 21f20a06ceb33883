import { isUtf8 } from 'node:buffer';
import { decodeText } from '../formats/decode-text.ts';
import { CmdKind, MsgKind, NO_BYTES, type Envelope } from './envelope.ts';
import { bodyFromJson, bodyToJson, FieldError, isRecord, readEnum, readScalar } from './json-body.ts';

const KEYS = ['kind', 'sid', 'seq', 'complete', 'credit', 'uptimeMs', 'body', 'text', 'payload'];

const COMMAND_BODIES: Partial<Record<number, string>> = {
  [CmdKind.SESSION_CLOSE]: 'SessionCloseCmd',
  [CmdKind.REJECT]: 'RejectCmd',
  [CmdKind.NODE_INFO_GET]: 'NodeInfoGetCmd',
  [CmdKind.EXEC]: 'ExecOrAttachCmd',
  [CmdKind.ATTACH]: 'ExecOrAttachCmd',
  [CmdKind.LOGS]: 'LogsCmd',
  [CmdKind.TTY_RESIZE]: 'TerminalResizeCmd',
  [CmdKind.PORT_FORWARD]: 'PortForwardCmd',
  [CmdKind.METRICS_CONFIG]: 'MetricsConfigCmd',
  [CmdKind.PERIPHERAL_LIST]: 'PeripheralListCmd',
  [CmdKind.PERIPHERAL_ENSURE]: 'PeripheralEnsureCmd',
  [CmdKind.PERIPHERAL_DELETE]: 'PeripheralDeleteCmd',
  [CmdKind.PERIPHERAL_OPERATE]: 'PeripheralOperateCmd',
  [CmdKind.PERIPHERAL_COLLECT_METRICS]: 'PeripheralMetricsCollectCmd',
  [CmdKind.SIGNAL]: 'SignalCmd',
  [CmdKind.USAGE_WATCH]: 'UsageWatchCmd',
  [CmdKind.POD_LIST]: 'PodListCmd',
  [CmdKind.POD_PUT]: 'PodPutCmd',
  [CmdKind.POD_START]: 'PodRef',
  [CmdKind.POD_STOP]: 'PodStopCmd',
  [CmdKind.POD_DROP]: 'PodRef',
  [CmdKind.SERVICE_CONNECT]: 'ServiceConnectCmd',
  [CmdKind.IDENTITY_PUT]: 'DeviceIdentity',
  [CmdKind.HEALTH_CHECKS]: 'HealthChecksCmd',
  [CmdKind.STANDBY]: 'StandbyCmd',
  [CmdKind.OFFER_VERDICT]: 'OfferVerdictCmd',
  [CmdKind.UPLOAD]: 'UploadCmd',
};

const MESSAGE_BODIES: Partial<Record<number, string>> = {
  [MsgKind.STATE]: 'StateMsg',
  [MsgKind.ERROR]: 'ErrorMsg',
  [MsgKind.NODE_STATUS]: 'NodeStatusMsg',
  [MsgKind.PERIPHERAL_STATUS]: 'PeripheralStatusMsg',
  [MsgKind.PERIPHERAL_STATUS_LIST]: 'PeripheralStatusListMsg',
  [MsgKind.PERIPHERAL_OPERATION_RESULT]: 'PeripheralOperationResultMsg',
  [MsgKind.USAGE]: 'UsageMsg',
  [MsgKind.POD_REPORTS]: 'PodReportsMsg',
  [MsgKind.POD_EVENT]: 'PodEventMsg',
  [MsgKind.IMAGES]: 'ImagesMsg',
  [MsgKind.SERVICE_DIAL]: 'ServiceDialMsg',
  [MsgKind.UPLOAD]: 'UploadMsg',
};

const RAW_COMMANDS: number[] = [CmdKind.DATA, CmdKind.SLICE];

export function commandToJson(command: Envelope): string {
  const { kind, sid, seq, complete, credit, payload, timeMs, uploadSid } = command;
  const type = uploadSid ? undefined : COMMAND_BODIES[kind];
  const bytes = Buffer.from(payload);
  const data = isUtf8(bytes) ? { text: bytes.toString() } : { payload: bytes.toString('base64') };
  return JSON.stringify({
    kind: CmdKind[kind],
    sid: String(sid),
    seq: seq > 0 ? String(seq) : undefined,
    complete: complete && undefined,
    credit: credit || undefined,
    expiresAtMs: timeMs,
    uploadSid: uploadSid && String(uploadSid),
    ...(type ? { body: bodyToJson(type, payload) } : RAW_COMMANDS.includes(kind) && data),
  });
}

function parse(bytes: Uint8Array): Record<string, unknown> {
  let message: unknown;
  try {
    message = JSON.parse(decodeText(bytes));
  } catch (error) {
    throw new FieldError('', `not JSON: ${(error as Error).message}`);
  }
  if (!isRecord(message)) throw new FieldError('', 'expected an object, such as {"kind":"DONE","sid":"7"}');
  const unknown = Object.keys(message).find((key) => !KEYS.includes(key));
  if (unknown !== undefined)
    throw new FieldError(unknown, `there is no such field; there are ${KEYS.join(', ')}`);
  return message;
}

function payloadOf(kind: MsgKind, { body, text, payload }: Record<string, unknown>): Uint8Array {
  const type = MESSAGE_BODIES[kind];
  const written = text == null ? undefined : Buffer.from(readScalar('string', text, 'text') as string);
  if (payload != null) return readScalar('bytes', payload, 'payload') as Buffer;
  if (written && kind === MsgKind.PERIPHERAL_OPERATION_RESULT)
    return bodyFromJson(type ?? '', { data: [written.toString('base64')] });
  if (written && type) throw new FieldError('text', `a ${MsgKind[kind]} has a body instead`);
  if (type) return bodyFromJson(type, body ?? {});
  if (isRecord(body) ? Object.keys(body).length > 0 : body != null)
    throw new FieldError('body', `a ${MsgKind[kind]} has none; output goes in "text"`);
  return written ?? NO_BYTES;
}

function countOf(message: Record<string, unknown>, field: string, type = 'uint64'): number | undefined {
  const count = message[field] == null ? undefined : Number(readScalar(type, message[field], field));
  if (count === undefined || Number.isSafeInteger(count)) return count;
  throw new FieldError(field, 'expected a number below 2^53');
}

/** `seq` is undefined if the device left it out. Throws a FieldError. */
export function messageFromJson(bytes: Uint8Array): Omit<Envelope, 'seq'> & { seq: number | undefined } {
  const message = parse(bytes);
  // DATA is the default, as in protobuf; but a body with no kind is surely a slip.
  if (message.kind == null && message.body != null) throw new FieldError('kind', 'it is missing');
  const kind = readEnum(MsgKind, message.kind ?? 0, 'kind') as MsgKind;
  return {
    kind,
    sid: countOf(message, 'sid') ?? 0,
    seq: countOf(message, 'seq'),
    credit: countOf(message, 'credit', 'uint32') ?? 0,
    ...(message.uptimeMs != null && { timeMs: countOf(message, 'uptimeMs') }),
    complete: readScalar('bool', message.complete ?? true, 'complete') as boolean,
    payload: payloadOf(kind, message),
  };
}
