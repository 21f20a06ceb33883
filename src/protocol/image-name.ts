const DEFAULT_REGISTRY = 'docker.io';
const REGISTRY = /^(?:[a-z\d](?:[a-z\d.-]*[a-z\d])?|\[[\da-f:]+\])(?::\d+)?$/i;
const PATH_PART = /^[a-z\d]+(?:(?:[._]|__|-+)[a-z\d]+)*$/;
const MAX_LENGTH = 512;

export interface ImageName {
  registry: string;
  /** Within the registry. */
  path: string;
  /** With its registry and its tag or digest, so that no engine reads another meaning into it. */
  full: string;
}

/** Undefined if it is not a reference to an image. */
export function parseImageName(text: string): ImageName | undefined {
  const match =
    text.length <= MAX_LENGTH && /^([^@]+?)(?::(\w[\w.-]{0,127}))?(@sha\d+:[\da-f]{64,})?$/.exec(text);
  if (!match) return undefined;
  const [, name = '', tag = 'latest', digest] = match;
  const parts = name.split('/');
  const hasRegistry = parts.length > 1 && /[.:A-Z]|^localhost$/.test(parts[0] ?? '');
  const registry = canonicalRegistry(hasRegistry ? (parts.shift() ?? '') : DEFAULT_REGISTRY);
  if (!REGISTRY.test(registry) || !parts.every((part) => PATH_PART.test(part))) return undefined;
  const path = (registry === DEFAULT_REGISTRY && parts.length === 1 ? ['library', ...parts] : parts).join(
    '/',
  );
  return { registry, path, full: `${registry}/${path}${digest ?? `:${tag}`}` };
}

export function canonicalRegistry(host: string): string {
  return host === `index.${DEFAULT_REGISTRY}` ? DEFAULT_REGISTRY : host;
}
