// For messages of any schema. Motelet's own are in envelope.ts.

/** The other side broke a rule of the protocol. */
export class ProtocolError extends Error {}

/** protobufjs gives 64-bit fields as Long objects. Beyond 2^53 the result is approximate. */
export function toNumber(value: number | { toNumber(): number } | undefined): number {
  return typeof value === 'object' ? value.toNumber() : (value ?? 0);
}

export function decodeBody<Body>(type: { decode(bytes: Uint8Array): Body }, bytes: Uint8Array): Body {
  try {
    return type.decode(bytes);
  } catch (cause) {
    throw new ProtocolError(`undecodable protobuf: ${(cause as Error).message}`, { cause });
  }
}

export function encodeBody<Body>(
  type: { encode(body: Body): { finish(): Uint8Array } },
  body: NoInfer<Body>,
): Uint8Array {
  return type.encode(body).finish();
}
