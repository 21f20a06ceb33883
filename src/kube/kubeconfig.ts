import { existsSync, readFileSync, statSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../telemetry/logger.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const NO_CLUSTER = 'no cluster is configured; pass --kubeconfig or set KUBECONFIG';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

const scalar = z.union([z.string(), z.number().transform(String)]);
const text = scalar.nullish().transform((value) => value || undefined);
const flag = z.boolean().nullish();

const clusterSchema = z.object({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).nullish(),
});

const execSchema = z.object({
  apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
  command: z.string().min(1),
  args: z.array(scalar).nullish(),
  env: z.array(z.object({ name: scalar, value: text })).nullish(),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: z.enum(['Never', 'IfAvailable', 'Always']).nullish(),
});

const userSchema = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': z.array(scalar).nullish(),
  'as-user-extra': z.record(z.string(), z.array(scalar)).nullish(),
  'auth-provider': z.looseObject({ name: z.string() }).nullish(),
  exec: execSchema.nullish(),
});

const contextSchema = z.object({ cluster: text, user: text, namespace: text });

/** Only the entries in use are checked further, so that a broken one for another cluster does no harm. */
const entries = z.array(z.looseObject({ name: text })).nullish();
const fileSchema = z.object({
  clusters: entries,
  users: entries,
  contexts: entries,
  'current-context': text,
});

export type Cluster = Partial<z.infer<typeof clusterSchema>> & { server: string };
export type User = Partial<z.infer<typeof userSchema>>;
export type ExecConfig = z.infer<typeof execSchema>;
type ConfigFile = z.infer<typeof fileSchema> & { directory: string };

/** One context of a kubeconfig. Its paths are absolute. */
export interface KubeContext {
  cluster: Cluster;
  user: User;
  namespace?: string;
}

function unreadable(problem: string, cause?: unknown): Error {
  return new Error(`cannot read the kubeconfig (${problem}); check --kubeconfig or KUBECONFIG`, { cause });
}

function checked<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value ?? {});
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw unreadable([what, issue?.path.join('.'), issue?.message].filter(Boolean).join(': '));
}

function readFile(path: string): ConfigFile {
  let content: unknown;
  try {
    content = parse(readFileSync(path, 'utf8'), { version: '1.1', logLevel: 'error' });
  } catch (cause) {
    // The lines after the first quote the file, with its secrets.
    throw unreadable(messageOf(cause).replace(/:?\n.*/s, ''), cause);
  }
  return { ...checked(fileSchema, content, path), directory: dirname(resolve(path)) };
}

function pathsFor(kubeconfig: string | undefined): string[] {
  if (kubeconfig) return [kubeconfig];
  const list = process.env.KUBECONFIG;
  const paths = (list ? list.split(delimiter) : [join(homedir(), '.kube', 'config')]).filter(
    (path) => path && statSync(path, { throwIfNoEntry: false })?.size,
  );
  if (list && paths.length === 0) throw unreadable(`${list} is missing or empty`);
  return paths;
}

/** The first file that has the name wins, and paths are relative to that file. */
function lookUp<T>(
  files: ConfigFile[],
  kind: 'cluster' | 'user' | 'context',
  name: string | undefined,
  schema: z.ZodType<T>,
): { value: T; locate: (path?: string) => string | undefined } | undefined {
  for (const file of files) {
    const entry = file[`${kind}s`]?.find((each) => each.name === name);
    if (entry)
      return {
        value: checked(schema, entry[kind], `${kind} "${name}"`),
        locate: (path) => path && resolve(file.directory, path),
      };
  }
  return undefined;
}

function clusterIn(files: ConfigFile[], name: string | undefined): Cluster {
  const found = lookUp(files, 'cluster', name, clusterSchema);
  if (!found) throw new Error(NO_CLUSTER);
  const { value, locate } = found;
  const { server = '' } = value;
  if (!/^https?:\/\//.test(server) || !URL.canParse(server))
    throw new Error(`the server of cluster "${name}" is not an https:// URL; check --kubeconfig`);
  return { ...value, server, 'certificate-authority': locate(value['certificate-authority']) };
}

function userIn(files: ConfigFile[], name: string | undefined): User {
  const found = lookUp(files, 'user', name, userSchema);
  if (!found) return {};
  const { value, locate } = found;
  const { exec } = value;
  const extras = Object.keys(value['as-user-extra'] ?? {});
  if (!value.as && (value['as-uid'] || value['as-groups']?.length || extras.length > 0))
    throw unreadable(`user "${name}" has as-uid, as-groups or as-user-extra without "as"`);
  return {
    ...value,
    'client-certificate': locate(value['client-certificate']),
    'client-key': locate(value['client-key']),
    tokenFile: locate(value.tokenFile),
    // A bare name is looked for on PATH.
    exec: exec?.command.includes(sep) ? { ...exec, command: locate(exec.command) ?? '' } : exec,
  };
}

function inCluster(): KubeContext {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = join(SERVICE_ACCOUNT, 'token');
  const namespaceFile = join(SERVICE_ACCOUNT, 'namespace');
  if (!host || !port || !existsSync(tokenFile)) throw new Error(NO_CLUSTER);
  return {
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt'),
    },
    user: { tokenFile },
    namespace: existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : undefined,
  };
}

/** Reads the kubeconfig where kubectl would, or the pod's service account. client-node's reader drops fields. */
export function loadContext({ kubeconfig, context }: ClusterChoice): KubeContext {
  const files = pathsFor(kubeconfig).map(readFile);
  if (files.length === 0 && !context) return inCluster();
  const name = context || files.map((file) => file['current-context']).find(Boolean);
  if (!name) throw new Error(NO_CLUSTER);
  const chosen = lookUp(files, 'context', name, contextSchema)?.value;
  if (!chosen) throw new Error(`the kubeconfig has no context "${name}"; see kubectl config get-contexts`);
  return {
    cluster: clusterIn(files, chosen.cluster),
    user: userIn(files, chosen.user),
    namespace: chosen.namespace,
  };
}
