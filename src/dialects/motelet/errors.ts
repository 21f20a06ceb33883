import {
  decodeBody,
  ErrorKind,
  ProtocolError,
  toNumber,
  wire,
  type Envelope,
} from '../../protocol/envelope.ts';
import { printable } from '../../protocol/text.ts';
import { LINK_LIMITS } from './limits.ts';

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

export function noAnswer(): LinkError {
  return new LinkError(`the device did not answer within ${LINK_LIMITS.replyMs / 1000} s`);
}

/** The device has not acted on the command, and never will. */
export class NotRunError extends LinkError {
  constructor(why: string) {
    super(`it did not run: ${why}`);
  }
}

/** Sending it again would be of no use. */
export class TooLargeError extends NotRunError {}

/** The command has left, and nobody can say whether the device acted on it. */
export class UnknownOutcomeError extends LinkError {
  constructor(why: string) {
    super(`outcome unknown: ${why}`);
  }
}

/** What to report when a command that acts has left, and ends in this error. */
export function outcomeOf(error: unknown): unknown {
  if (isDeviceError(error, ErrorKind.EXPIRED)) return new NotRunError(error.message);
  const isUnknown = error instanceof LinkError || error instanceof ProtocolError;
  return isUnknown ? new UnknownOutcomeError(error.message) : error;
}
