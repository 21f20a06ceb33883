import { statSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { delimiter } from 'node:path';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf } from '../telemetry/logger.ts';

const REFRESH_MS = 60_000;

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

/** As kubectl merges them. client-node would take the last current context, and so another cluster. */
function loadMerged(config: KubeConfig, list: string): void {
  const files = list
    .split(delimiter)
    .filter((file) => file && statSync(file, { throwIfNoEntry: false })?.size);
  if (files.length === 0) throw new Error(`${list} is missing or empty`);
  const parts = files.map((file) => {
    const part = new KubeConfig();
    part.loadFromFile(file);
    return part;
  });
  config.loadFromOptions({
    clusters: parts.flatMap(({ clusters }) => clusters),
    users: parts.flatMap(({ users }) => users),
    contexts: parts.flatMap(({ contexts }) => contexts),
    currentContext: parts.find(({ currentContext }) => currentContext)?.currentContext ?? '',
  });
}

/** How to reach the API server: the kubeconfig's credentials on a pool of kept-alive connections. */
export class Credentials {
  readonly server: URL;
  /** The context's namespace, if it names one. */
  readonly namespace: string | undefined;
  readonly #config: KubeConfig;
  #cached: Promise<https.RequestOptions> | undefined;
  #staleAt = 0;
  #pool: { identity: string; agent: http.Agent } | undefined;

  /** Reads the kubeconfig where kubectl would, or the pod's service account. */
  static load({ kubeconfig, context }: ClusterChoice): Credentials {
    const config = new KubeConfig();
    try {
      if (kubeconfig) config.loadFromFile(kubeconfig);
      else if (process.env.KUBECONFIG) loadMerged(config, process.env.KUBECONFIG);
      else config.loadFromDefault();
    } catch (cause) {
      const problem = messageOf(cause).split('\n')[0];
      throw new Error(`cannot read the kubeconfig (${problem}); check --kubeconfig or KUBECONFIG`, { cause });
    }
    if (context && !config.getContextObject(context)) {
      throw new Error(`the kubeconfig has no context "${context}"; see kubectl config get-contexts`);
    }
    if (context) config.setCurrentContext(context);
    return new Credentials(config);
  }

  private constructor(config: KubeConfig) {
    const cluster = config.getCurrentCluster();
    // With no kubeconfig at all, client-node makes up a cluster at this address.
    if (
      !cluster ||
      (cluster.server === 'http://localhost:8080' && config.currentContext === 'loaded-context')
    ) {
      throw new Error('no cluster is configured; pass --kubeconfig or set KUBECONFIG');
    }
    if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
      throw new Error(`the server of cluster "${cluster.name}" is not an https:// URL; check --kubeconfig`);
    }
    this.#config = config;
    this.server = new URL(cluster.server);
    this.namespace = config.getContextObject(config.currentContext)?.namespace;
  }

  /** client-node rereads files and may run a plugin for these, so they are kept for a while. */
  requestOptions(): Promise<https.RequestOptions> {
    if (!this.#cached || Date.now() >= this.#staleAt) {
      this.#staleAt = Date.now() + REFRESH_MS;
      this.#cached = this.#read();
      this.#cached.catch(() => this.invalidate());
    }
    return this.#cached;
  }

  invalidate(): void {
    this.#cached = undefined;
  }

  /** A NAT that forgot one connection forgot them all, and each would cost a timeout of its own. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #read(): Promise<https.RequestOptions> {
    const options: https.RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    const { ca, cert, key, servername, rejectUnauthorized, headers, auth } = options;
    if (this.#config.getCurrentCluster()?.proxyUrl) return { headers, auth, agent: options.agent };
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
