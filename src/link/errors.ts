import { decodeBody, ErrorKind, toNumber, wire, type Envelope } from '../protocol/envelope.ts';
import { printable } from '../protocol/text.ts';

/** The device answered with an error. Its text has been made printable. */
export class DeviceError extends Error {
  readonly kind: ErrorKind;
  readonly code: number;

  constructor({ payload }: Pick<Envelope, 'payload'>) {
    const { kind, description, code } = decodeBody(wire.ErrorMsg, payload);
    super(printable(description, 512) || 'the device reported an error');
    this.kind = kind;
    this.code = toNumber(code);
  }
}

export function isDeviceError(error: unknown, kind: ErrorKind): error is DeviceError {
  return error instanceof DeviceError && error.kind === kind;
}

/** No answer will come: the connection ended, a deadline passed or an envelope was lost. */
export class LinkError extends Error {}
