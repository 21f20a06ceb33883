import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../telemetry/logger.ts';
import type { Cluster, ExecConfig } from './kubeconfig.ts';

const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

const answerSchema = z.object({
  apiVersion: z.string(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

export interface PluginCredential {
  token?: string;
  /** PEM. */
  cert?: string;
  key?: string;
  expiresAt: number;
}

function clusterInfo(cluster: Cluster): object {
  const file = cluster['certificate-authority'];
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': file ? readFileSync(file, 'base64') : cluster['certificate-authority-data'],
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}

/** Its errors never quote the output, which may hold a secret. */
function credentialIn(output: string, apiVersion: string): PluginCredential {
  let answer: z.infer<typeof answerSchema>;
  try {
    answer = answerSchema.parse(parse(output, { logLevel: 'error' }));
  } catch {
    throw new Error('it printed no valid ExecCredential');
  }
  if (answer.apiVersion !== apiVersion) throw new Error(`its answer's apiVersion is not ${apiVersion}`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = answer.status;
  if (!cert !== !key || !(token || cert))
    throw new Error('it must give a token, or a certificate and its key');
  return {
    token: token || undefined,
    cert: cert || undefined,
    key: key || undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity,
  };
}

/** A kubeconfig's credential plugin. It runs again only when its credential has expired or been refused. */
export class ExecPlugin {
  readonly #config: ExecConfig;
  readonly #cluster: Cluster;
  #credential: PluginCredential | undefined;
  #running: Promise<PluginCredential> | undefined;
  #child: ChildProcess | undefined;

  constructor(config: ExecConfig, cluster: Cluster) {
    this.#config = config;
    this.#cluster = cluster;
  }

  async credential(): Promise<PluginCredential> {
    if (this.#credential && Date.now() < this.#credential.expiresAt) return this.#credential;
    this.#running ??= this.#run().finally(() => (this.#running = undefined));
    return this.#running;
  }

  invalidate(): void {
    this.#credential = undefined;
  }

  close(): void {
    this.#child?.kill();
  }

  async #run(): Promise<PluginCredential> {
    const { command, apiVersion, installHint } = this.#config;
    try {
      this.#credential = credentialIn(await this.#output(), apiVersion);
      return this.#credential;
    } catch (cause) {
      const isMissing = (cause as NodeJS.ErrnoException).syscall?.startsWith('spawn');
      const hint = isMissing && installHint ? `; ${installHint.trim().replace(/\s+/g, ' ')}` : '';
      throw new Error(`the kubeconfig's plugin ${command} failed: ${messageOf(cause)}${hint}`, { cause });
    }
  }

  async #output(): Promise<string> {
    const { command, args, env, apiVersion, provideClusterInfo, interactiveMode } = this.#config;
    const interactive = interactiveMode !== 'Never' && isatty(0);
    if (interactiveMode === 'Always' && !interactive)
      throw new Error('its interactiveMode is Always, and standard input is not a terminal');
    const spec = { cluster: provideClusterInfo ? clusterInfo(this.#cluster) : undefined, interactive };
    const child = spawn(command, args ?? [], {
      env: {
        ...process.env,
        ...Object.fromEntries((env ?? []).map(({ name, value = '' }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
      },
      // Its prompts and login addresses are for the user.
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    });
    this.#child = child;
    let output = '';
    child.stdout?.setEncoding('utf8').on('data', (chunk: string) => (output += chunk));
    const [code, signal] = (await once(child, 'close')) as [number | null, string | null];
    if (code !== 0) throw new Error(`it ended with ${signal ?? `exit code ${code}`}`);
    return output;
  }
}
