/** The device broke a rule of its protocol. */
export { ProtocolError } from '../protocol/protobuf.ts';

export type DeviceErrorKind =
  | 'Failed'
  | 'NotFound'
  | 'AlreadyExists'
  /** The device does not know the request, or its owner does not allow it. */
  | 'NotSupported'
  | 'Timeout'
  /** The request came too late, or not whole. The device has done nothing, and will not. */
  | 'Expired'
  | 'Unknown';

/** The device answered with an error. */
export class DeviceError extends Error {
  readonly kind: DeviceErrorKind;
  /** A process's exit code, as the device gave it. */
  readonly code: number;

  constructor(kind: DeviceErrorKind, message: string, code = 0) {
    super(message);
    this.kind = kind;
    this.code = code;
  }
}

export function isDeviceError(error: unknown, kind: DeviceErrorKind): error is DeviceError {
  return error instanceof DeviceError && error.kind === kind;
}

/** No answer will come: the session ended, a deadline passed or a message was lost. */
export class LinkError extends Error {}

/** The device has not acted on the request, and never will. */
export class NotRunError extends LinkError {
  constructor(why: string) {
    super(`it did not run: ${why}`);
  }
}

/** Sending it again would be of no use. */
export class TooLargeError extends NotRunError {}

/** The request has left, and nobody can say whether the device acted on it. */
export class UnknownOutcomeError extends LinkError {
  constructor(why: string) {
    super(`outcome unknown: ${why}`);
  }
}
