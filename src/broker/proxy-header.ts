// The packages for this cannot tell a header that is still arriving from a broken one, and do not check the address.
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';

const TEXT = { start: Buffer.from('PROXY '), maxBytes: 107 };
const BINARY = { start: Buffer.from('0d0a0d0a000d0a515549540a', 'hex'), fixedBytes: 16, maxBytes: 4096 };
const COMMANDS = { local: 0x20, proxy: 0x21 };

export class BadProxyHeader extends Error {}

export interface ProxyHeader {
  length: number;
  /** Undefined where the balancer speaks for itself, as in a health check. */
  address: string | undefined;
}

function beginsLike(bytes: Buffer, start: Buffer): boolean {
  const length = Math.min(bytes.length, start.length);
  return bytes.subarray(0, length).equals(start.subarray(0, length));
}

function parseText(bytes: Buffer): ProxyHeader | undefined {
  const end = bytes.subarray(0, TEXT.maxBytes).indexOf('\r\n');
  if (end < 0 && bytes.length < TEXT.maxBytes) return undefined;
  const [, family, address = '', ...rest] = bytes.toString('latin1', 0, Math.max(end, 0)).split(' ');
  if (family === 'UNKNOWN') return { length: end + 2, address: undefined };
  if (family !== `TCP${isIP(address)}` || family === 'TCP0' || rest.length !== 3)
    throw new BadProxyHeader('its PROXY line is not valid');
  return { length: end + 2, address };
}

function parseBinary(bytes: Buffer): ProxyHeader | undefined {
  if (bytes.length < BINARY.fixedBytes) return undefined;
  const command = bytes[12];
  const family = (bytes[13] ?? 0) >> 4;
  const length = BINARY.fixedBytes + bytes.readUInt16BE(14);
  const addressBytes = command === COMMANDS.proxy ? ([0, 4, 16][family] ?? 0) : 0;
  const isValid =
    (command === COMMANDS.local || command === COMMANDS.proxy) &&
    length >= BINARY.fixedBytes + 2 * addressBytes;
  if (!isValid || length > BINARY.maxBytes) throw new BadProxyHeader('its PROXY header is not valid');
  if (bytes.length < length) return undefined;
  const source = bytes.subarray(BINARY.fixedBytes, BINARY.fixedBytes + addressBytes);
  if (addressBytes < 16) return { length, address: source.join('.') || undefined };
  return {
    length,
    address: new URL(`http://[${source.toString('hex').replace(/(.{4})(?!$)/g, '$1:')}]`).hostname.slice(
      1,
      -1,
    ),
  };
}

/** Version 1 or 2 of the PROXY protocol. Undefined if more bytes are needed; throws BadProxyHeader. */
export function parseProxyHeader(bytes: Buffer): ProxyHeader | undefined {
  if (beginsLike(bytes, TEXT.start)) return parseText(bytes);
  if (beginsLike(bytes, BINARY.start)) return parseBinary(bytes);
  throw new BadProxyHeader('it is a listed balancer, and sent no PROXY header');
}

/** Takes the header off the socket, and leaves the rest to be read. Undefined if the socket ends first. */
export async function readProxyHeader(socket: Socket): Promise<ProxyHeader | undefined> {
  const closing = new AbortController();
  socket.once('close', () => closing.abort());
  let received = Buffer.alloc(0);
  for (let header; ;) {
    const chunk = socket.read() as Buffer | null;
    if (chunk) header = parseProxyHeader((received = Buffer.concat([received, chunk])));
    if (header && received.length > header.length) socket.unshift(received.subarray(header.length));
    if (header) return header;
    if (!(await once(socket, 'readable', { signal: closing.signal }).catch(() => false))) return undefined;
  }
}
