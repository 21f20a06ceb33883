import { decodeBody, ErrorKind, toNumber, wire } from '../../../protocol/envelope.ts';
import { printable } from '../../../protocol/text.ts';
import {
  DeviceError,
  isDeviceError,
  LinkError,
  NotRunError,
  ProtocolError,
  UnknownOutcomeError,
  type DeviceErrorKind,
} from '../../../session/errors.ts';
import { LINK_LIMITS } from './limits.ts';

const KINDS: Record<number, DeviceErrorKind> = {
  [ErrorKind.COMMON]: 'Failed',
  [ErrorKind.NOT_FOUND]: 'NotFound',
  [ErrorKind.ALREADY_EXISTS]: 'AlreadyExists',
  [ErrorKind.NOT_SUPPORTED]: 'NotSupported',
  [ErrorKind.TIMEOUT]: 'Timeout',
  [ErrorKind.EXPIRED]: 'Expired',
};

export function decodeError(body: Uint8Array): DeviceError {
  const { kind, description, code } = decodeBody(wire.ErrorMsg, body);
  const message = printable(description, 512) || 'the device reported an error';
  return new DeviceError(KINDS[kind] ?? 'Unknown', message, toNumber(code));
}

export function noAnswer(): LinkError {
  return new LinkError(`the device did not answer within ${LINK_LIMITS.replyMs / 1000} s`);
}

/** What to report when a command that acts has left, and ends in this error. */
export function outcomeOf(error: unknown): unknown {
  if (isDeviceError(error, 'Expired')) return new NotRunError(error.message);
  const isUnknown = error instanceof LinkError || error instanceof ProtocolError;
  return isUnknown ? new UnknownOutcomeError(error.message) : error;
}
