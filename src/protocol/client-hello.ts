import type { Socket } from 'node:net';

const HANDSHAKE_RECORD = 22;
const RECORD_HEADER_BYTES = 5;
const ALPN_EXTENSION = 16;
/** Far above any real ClientHello. */
const MAX_BYTES = 32 * 1024;
/** Each read has it parsed anew, so a peer that sends byte by byte must not go on for long. */
const MAX_READS = 256;

/** The first handshake message, which may span records (RFC 8446, 5.1). Undefined while some of it has yet to come. */
function firstMessage(bytes: Buffer): Buffer | undefined {
  const joined = Buffer.alloc(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length;) {
    if (bytes[at] !== HANDSHAKE_RECORD) throw new RangeError('not a TLS handshake');
    const start = at + RECORD_HEADER_BYTES;
    if (start > bytes.length) break;
    at = start + bytes.readUInt16BE(start - 2);
    length += bytes.copy(joined, length, start, Math.min(at, bytes.length));
    // A type and a length come before the body.
    const end = length < 4 ? Infinity : 4 + joined.readUIntBE(1, 3);
    if (length >= end) return joined.subarray(4, end);
  }
  return undefined;
}

/** The vector at that offset, whose length takes `width` bytes, and the offset after it. */
function vector(bytes: Buffer, at: number, width: number): { body: Buffer; end: number } {
  const end = at + width + bytes.readUIntBE(at, width);
  return { body: bytes.subarray(at + width, end), end };
}

function protocolsOf(hello: Buffer): string[] {
  // After the version and the random: the session id, the cipher suites and the compression methods.
  const extensionsAt = [1, 2, 1].reduce((at, width) => vector(hello, at, width).end, 34);
  const extensions = vector(hello, extensionsAt, 2).body;
  let at = 0;
  while (extensions.readUInt16BE(at) !== ALPN_EXTENSION) at = vector(extensions, at + 2, 2).end;
  const list = vector(vector(extensions, at + 2, 2).body, 0, 2).body;
  const protocols: string[] = [];
  for (let next = 0; next < list.length; next = vector(list, next, 1).end)
    protocols.push(vector(list, next, 1).body.toString('latin1'));
  return protocols;
}

/** What a ClientHello offers in ALPN. None for anything else, which is left for TLS to refuse; undefined until it can tell. */
export function offeredProtocols(bytes: Buffer): string[] | undefined {
  try {
    const hello = firstMessage(bytes);
    if (hello) return protocolsOf(hello);
    return bytes.length < MAX_BYTES ? undefined : [];
  } catch {
    return [];
  }
}

/** Leaves all that it has read in the socket. It calls nothing if the peer leaves first. */
export function peekProtocols(socket: Socket, then: (protocols: string[]) => void): void {
  let bytes = Buffer.alloc(0);
  let reads = 0;
  socket.on('readable', function look() {
    const chunk = socket.read() as Buffer | null;
    if (!chunk) return;
    bytes = Buffer.concat([bytes, chunk]);
    const protocols = offeredProtocols(bytes) ?? (++reads < MAX_READS ? undefined : []);
    if (!protocols) return;
    socket.off('readable', look).unshift(bytes);
    then(protocols);
  });
}
