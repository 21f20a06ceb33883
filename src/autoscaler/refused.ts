import type { status } from '@grpc/grpc-js';

/** A request that gets this status and changes nothing. */
export class Refused extends Error {
  readonly code: keyof typeof status;

  constructor(code: keyof typeof status, message: string) {
    super(message);
    this.code = code;
  }
}
