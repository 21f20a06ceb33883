import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf } from '../telemetry/logger.ts';
import { ExecPlugin, type PluginCredential } from './exec-plugin.ts';
import { impersonationHeaders } from './impersonation.ts';
import { loadContext, type Cluster, type ClusterChoice, type KubeContext, type User } from './kubeconfig.ts';

const REFRESH_MS = 60_000;

/** kubectl runs no plugin for a user who has one of these. */
const OWN_CREDENTIALS = [
  'token',
  'tokenFile',
  'username',
  'client-certificate',
  'client-certificate-data',
] as const;

const base64 = (text?: string): string | undefined => text && Buffer.from(text).toString('base64');

/** How to reach the API server: the kubeconfig's credentials on a pool of kept-alive connections. */
export class Credentials {
  readonly server: URL;
  /** The context's namespace, if it names one. */
  readonly namespace: string | undefined;
  readonly #cluster: Cluster;
  readonly #user: User;
  readonly #impersonation: Record<string, string[]>;
  readonly #plugin: ExecPlugin | undefined;
  #token: string | undefined;
  #cached: Promise<https.RequestOptions> | undefined;
  #staleAt = 0;
  #pool: { identity: string; agent: http.Agent } | undefined;

  /** Reads the kubeconfig where kubectl would, or the pod's service account. */
  static load(choice: ClusterChoice): Credentials {
    return new Credentials(loadContext(choice));
  }

  private constructor({ cluster, user, namespace }: KubeContext) {
    this.server = new URL(cluster.server);
    this.namespace = namespace;
    this.#cluster = cluster;
    this.#impersonation = impersonationHeaders(user);
    // As with kubectl, no credential is sent in the clear.
    this.#user = this.server.protocol === 'https:' ? user : {};
    const { exec, token } = this.#user;
    this.#token = token;
    if (exec && !OWN_CREDENTIALS.some((field) => user[field])) this.#plugin = new ExecPlugin(exec, cluster);
  }

  /** These come from files and perhaps a plugin, so they are kept for a while. */
  requestOptions(): Promise<https.RequestOptions> {
    if (!this.#cached || Date.now() >= this.#staleAt) {
      this.#staleAt = Date.now() + REFRESH_MS;
      this.#cached = this.#read();
      this.#cached.catch(() => (this.#cached = undefined));
    }
    return this.#cached;
  }

  /** The API server has refused them. */
  invalidate(): void {
    this.#cached = undefined;
    this.#plugin?.invalidate();
  }

  /** A NAT that forgot one connection forgot them all, and each would cost a timeout of its own. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#pool?.agent.destroy();
    this.#plugin?.close();
  }

  /** The file wins over `token`. While it cannot be read, as during its rotation, the last token serves. */
  #currentToken(): string | undefined {
    const { tokenFile } = this.#user;
    if (!tokenFile) return this.#token;
    try {
      const token = readFileSync(tokenFile, 'utf8').trim();
      if (!token) throw new Error(`${tokenFile} is empty`);
      this.#token = token;
    } catch (cause) {
      if (!this.#token)
        throw new Error(`cannot read the kubeconfig's tokenFile (${messageOf(cause)})`, { cause });
    }
    return this.#token;
  }

  /** client-node reads the certificates, serves an auth-provider, and makes the agent for a proxy. */
  #clientConfig(issued: PluginCredential | undefined): KubeConfig {
    const cluster = this.#cluster;
    const user = this.#user;
    const config = new KubeConfig();
    config.loadFromClusterAndUser(
      {
        name: 'cluster',
        server: cluster.server,
        caFile: cluster['certificate-authority'],
        caData: cluster['certificate-authority-data'],
        // It refuses http://, as of kubectl proxy, without this.
        skipTLSVerify: cluster['insecure-skip-tls-verify'] === true || this.server.protocol === 'http:',
        tlsServerName: cluster['tls-server-name'],
        proxyUrl: cluster['proxy-url'],
      },
      {
        name: 'user',
        certFile: user['client-certificate'],
        certData: base64(issued?.cert) ?? user['client-certificate-data'],
        keyFile: user['client-key'],
        keyData: base64(issued?.key) ?? user['client-key-data'],
        token: issued?.token ?? this.#currentToken(),
        username: user.username,
        password: user.password ?? '',
        authProvider: user['auth-provider'],
      },
    );
    return config;
  }

  async #read(): Promise<https.RequestOptions> {
    const issued = await this.#plugin?.credential();
    this.#staleAt = Math.min(this.#staleAt, issued?.expiresAt ?? Infinity);
    const options: https.RequestOptions = { headers: { ...this.#impersonation } };
    await this.#clientConfig(issued).applyToHTTPSOptions(options);
    const { ca, cert, key, servername, rejectUnauthorized, headers, auth } = options;
    if (this.#cluster['proxy-url']) return { headers, auth, agent: options.agent };
    const identity = JSON.stringify([ca, cert]);
    if (this.#pool?.identity !== identity) {
      const pooling = { keepAlive: true, timeout: REFRESH_MS, noDelay: true };
      // Otherwise each connection parses the certificates again, and keeps its own copy.
      const secureContext = createSecureContext({ ca, cert, key });
      const tls = { secureContext, servername, rejectUnauthorized: rejectUnauthorized ?? true };
      const agent =
        this.server.protocol === 'http:' ? new http.Agent(pooling) : new https.Agent({ ...pooling, ...tls });
      // All its sockets are alike, and the usual name is built from the certificates for each request.
      Object.assign(agent, { getName: () => 'api' });
      this.#pool = { identity, agent };
    }
    return { headers, auth, agent: this.#pool.agent };
  }
}
