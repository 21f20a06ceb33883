/** Between a value and the bytes of its registers. Either way, a BadRequest says why it cannot be done. */
export interface Codec {
  /** How many registers a value takes. */
  count: number;
  /** For a value that is one bit: that bit, in the register as it is sent. The others are not to be written. */
  mask?: number;
  decode(bytes: Buffer): string;
  encode(value: string): Buffer;
}
