import { isUtf8 } from 'node:buffer';
import type { DataObject } from '../../kube/objects.ts';
import {
  MAX_PARAM_LENGTH,
  SECRET_LABEL,
  type ParamSource,
  type Peripheral,
} from '../../resources/peripheral.ts';

/** Those that a Peripheral names. One that does not exist is undefined. */
export type Secrets = Map<string, DataObject | undefined>;

interface WithParams {
  params: Record<string, string>;
  paramsFrom?: ParamSource[];
}

function partsOf({ connector, operations, properties, metrics }: Peripheral['spec']): WithParams[] {
  return [
    connector,
    ...operations,
    ...properties,
    ...metrics,
    ...metrics.flatMap(({ reporter }) => reporter ?? []),
  ];
}

export function secretNamesOf({ spec }: Peripheral): string[] {
  return [
    ...new Set(
      partsOf(spec).flatMap(({ paramsFrom = [] }) => paramsFrom.map(({ secretKeyRef }) => secretKeyRef.name)),
    ),
  ];
}

function valueOf({ name: param, secretKeyRef: { name, key } }: ParamSource, secrets: Secrets): string {
  const refuse = (why: string): never => {
    throw new Error(`param ${param}: ${why}`);
  };
  const secret = secrets.get(name);
  // Whoever writes a Peripheral may have no permission to pods or Secrets, so the Secret consents. Until it does, not even its existence shows.
  if (secret?.metadata.labels?.[SECRET_LABEL] !== 'true')
    return refuse(`there is no Secret "${name}" with the label ${SECRET_LABEL}=true`);
  const encoded = new Map(Object.entries(secret.data ?? {})).get(key);
  const bytes = Buffer.from(encoded ?? refuse(`the Secret "${name}" has no key "${key}"`), 'base64');
  const what = `the key "${key}" of the Secret "${name}"`;
  if (!isUtf8(bytes)) refuse(`${what} is not UTF-8 text`);
  const value = bytes.toString();
  return value.length > MAX_PARAM_LENGTH
    ? refuse(`${what} is over the limit of ${MAX_PARAM_LENGTH} characters`)
    : value;
}

/** A copy for the device, with the Secrets' values among its params. Throws if one cannot be had. */
export function withSecretParams(
  peripheral: Peripheral,
  secrets: Secrets,
): { peripheral: Peripheral; values: string[] } {
  const spec = structuredClone(peripheral.spec);
  const values: string[] = [];
  for (const part of partsOf(spec))
    for (const source of part.paramsFrom ?? []) {
      const value = valueOf(source, secrets);
      part.params = { ...part.params, [source.name]: value };
      values.push(value);
    }
  return { peripheral: { ...peripheral, spec }, values };
}
