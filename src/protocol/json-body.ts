// Not protobufjs/ext/protojson, which refuses what devices may send, such as "offline" for OFFLINE or 21.5 for a
// string, and names a wrong field by its type and not by its path.
import { createRequire } from 'node:module';
import protobuf from 'protobufjs/light.js';

const root = protobuf.Root.fromJSON(
  createRequire(import.meta.url)('#descriptor') as protobuf.INamespace,
).resolveAll();

const INTEGER_RANGES: Record<string, [min: bigint, max: bigint]> = {
  uint32: [0n, 2n ** 32n - 1n],
  fixed32: [0n, 2n ** 32n - 1n],
  int32: [-(2n ** 31n), 2n ** 31n - 1n],
  uint64: [0n, 2n ** 64n - 1n],
  int64: [-(2n ** 63n), 2n ** 63n - 1n],
};

/** Something that a device sent as JSON cannot be read. */
export class FieldError extends Error {
  readonly field: string;

  constructor(field: string, problem: string) {
    super(field ? `${field}: ${problem}` : problem);
    this.field = field;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function expected(what: string, path: string): never {
  throw new FieldError(path, `expected ${what}`);
}

/** By its name in any case, or by its number. */
export function readEnum(values: Record<string, unknown>, value: unknown, path: string): number {
  const entries = Object.entries(values).filter(
    (entry): entry is [string, number] => typeof entry[1] === 'number',
  );
  const given =
    typeof value === 'string' || typeof value === 'number' ? String(value).trim().toUpperCase() : undefined;
  const found = entries.find(([name, number]) => given === name || given === String(number));
  return found?.[1] ?? expected(`one of ${entries.map(([name]) => name).join(', ')}`, path);
}

function readInteger(type: string, value: unknown, path: string): bigint {
  const [min = 0n, max = 0n] = INTEGER_RANGES[type] ?? [];
  const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  const number = /^[-+]?\d{1,20}$/.test(text)
    ? BigInt(text)
    : text && Number.isSafeInteger(Number(text))
      ? BigInt(Number(text))
      : undefined;
  return number !== undefined && number >= min && number <= max
    ? number
    : expected(`a whole number from ${min} to ${max}`, path);
}

function readBytes(value: unknown, path: string): Buffer {
  const isBase64 = typeof value === 'string' && /^[\w+/-]*={0,2}$/.test(value.replace(/\s/g, ''));
  return isBase64 ? Buffer.from(value, 'base64') : expected('base64', path);
}

/** A 64-bit number is given as text, which protobufjs takes. */
export function readScalar(type: string, value: unknown, path: string): unknown {
  const text = typeof value === 'object' ? undefined : String(value as string);
  switch (type) {
    case 'string':
      return text ?? expected('text', path);
    case 'bytes':
      return readBytes(value, path);
    case 'bool':
      return /^(true|false|[01])$/.test(text ?? '')
        ? text === 'true' || text === '1'
        : expected('true or false', path);
    case 'double':
      return text?.trim() && Number.isFinite(Number(text)) ? Number(text) : expected('a number', path);
    default:
      return (type.endsWith('64') ? String : Number)(readInteger(type, value, path));
  }
}

function readSingle({ type, resolvedType }: protobuf.Field, value: unknown, path: string): unknown {
  if (resolvedType instanceof protobuf.Type) return readMessage(resolvedType, value, path);
  return resolvedType ? readEnum(resolvedType.values, value, path) : readScalar(type, value, path);
}

function readField(field: protobuf.Field, value: unknown, path: string): unknown {
  if (field.map) {
    const entries = isRecord(value) ? Object.entries(value) : expected('an object', path);
    return Object.fromEntries(
      entries.flatMap(([key, each]) =>
        each === null ? [] : [[key, readSingle(field, each, `${path}.${key}`)]],
      ),
    );
  }
  if (!field.repeated) return readSingle(field, value, path);
  return (Array.isArray(value) ? value : [value]).map((each, index) =>
    readSingle(field, each, `${path}[${index}]`),
  );
}

function readMessage(type: protobuf.Type, value: unknown, path: string): Record<string, unknown> {
  const plain = (name: string): string => name.replaceAll('_', '').toLowerCase();
  const message: Record<string, unknown> = {};
  for (const [key, each] of isRecord(value) ? Object.entries(value) : expected('an object', path)) {
    const field = type.fieldsArray.find(({ name }) => plain(name) === plain(key));
    if (!field)
      throw new FieldError(
        `${path}.${key}`,
        `there is no such field; there are ${Object.keys(type.fields).join(', ')}`,
      );
    if (each !== null) message[field.name] = readField(field, each, `${path}.${key}`);
  }
  return message;
}

/** The protobuf bytes for a body in the proto3 JSON mapping, read forgivingly. Throws a FieldError. */
export function bodyFromJson(typeName: string, body: unknown): Uint8Array {
  const type = root.lookupType(`motelet.${typeName}`);
  return type.encode(readMessage(type, body, 'body')).finish();
}

export function bodyToJson(typeName: string, bytes: Uint8Array): object {
  const type = root.lookupType(`motelet.${typeName}`);
  return type.toObject(type.decode(bytes), { enums: String, longs: String, bytes: String, json: true });
}
