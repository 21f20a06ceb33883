import type { IncomingMessage, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { Authenticator, Caller } from '../access/authenticator.ts';
import type { Authorizer } from '../access/authorizer.ts';
import {
  REPLICA_HEADER,
  REPLICA_PATH,
  RequestError,
  type KubeletBackend,
  type PodHandle,
} from '../backend.ts';
import type { Call } from '../call.ts';
import { serveLogs } from './logs.ts';
import { parseCommandQuery, parseLogQuery } from '../query.ts';
import { HttpError } from '../error-response.ts';
import { report, type Report } from '../reports/report.ts';
import { isStreaming, type PodRoute, type ReportName, type Route } from '../route.ts';
import { runCommand } from '../streams/command.ts';
import { forwarderFor } from '../streams/forward.ts';
import { transportFor } from './transports.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

/** Lets a caller in, finds what it asked for, and serves it. Throws only while a status can still be sent. */
export class Endpoints {
  readonly #backend: KubeletBackend;
  readonly #authenticator: Authenticator;
  readonly #authorizer: Authorizer;

  constructor(backend: KubeletBackend, authenticator: Authenticator, authorizer: Authorizer) {
    this.#backend = backend;
    this.#authenticator = authenticator;
    this.#authorizer = authorizer;
  }

  async serve(route: Route, response: ServerResponse, call: Call): Promise<void> {
    const secret = response.req.headers[REPLICA_HEADER];
    if (typeof secret === 'string') return this.#serveReplica(secret, response, call);
    const { node } = await unlessAborted(this.#admit(route, response.req), call.signal);
    if (route.kind === 'unknown') throw new HttpError(404, 'no such endpoint');
    if (isStreaming(route)) throw new RequestError('invalid', 'upgrade to SPDY/3.1 or WebSocket');
    if (route.verb !== 'get') throw new HttpError(405, 'only GET is allowed here');
    if (route.kind === 'logs') {
      const query = parseLogQuery(route.query, Date.now());
      return serveLogs(this.#pod(route, node).logs(route.container, query), query.follow, response, call);
    }
    const { contentType, body } =
      route.kind === 'report'
        ? await this.#report(route.report, node, call)
        : { contentType: 'text/plain', body: 'ok' };
    response.setHeader('content-type', contentType).end(body);
  }

  async serveUpgrade(route: Route, request: IncomingMessage, call: Call): Promise<void> {
    const { caller, node } = await unlessAborted(this.#admit(route, request), call.signal);
    const { kind } = route;
    if (kind !== 'exec' && kind !== 'attach' && kind !== 'port-forward') {
      throw new RequestError('invalid', 'only exec, attach and portForward can be upgraded');
    }
    const transport = transportFor(request);
    const pod = this.#pod(route, node);
    const log = call.log.child({
      kind,
      caller: caller.username,
      pod: `${route.namespace}/${route.pod}`,
      container: route.container || undefined,
      device: pod.device,
    });
    const audited = { ...call, log };
    if (kind === 'port-forward') {
      const forward = forwarderFor(pod.portForward(), audited);
      const forwarding = transport.acceptPortForward(request, route.query, audited);
      log.info('stream opened');
      return forwarding(forward);
    }
    const query = parseCommandQuery(route.query, kind);
    const transfer = kind === 'exec' ? pod.exec(route.container, query.command) : pod.attach(route.container);
    const connection = transport.acceptCommand(request, query, audited);
    log.info('stream opened');
    return runCommand(transfer, connection, query.tty, audited);
  }

  async #serveReplica(secret: string, response: ServerResponse, call: Call): Promise<void> {
    if (!this.#backend.isReplica?.(secret))
      throw new RequestError('forbidden', 'that is no live replica of this gateway');
    const { url = '' } = response.req;
    if (!url.startsWith(REPLICA_PATH) || !this.#backend.answerReplica) return void response.end();
    const body = await unlessAborted(buffer(response.req), call.signal);
    response.end(
      await unlessAborted(this.#backend.answerReplica(url.slice(REPLICA_PATH.length), body), call.signal),
    );
  }

  /** `node` is the one that the caller was checked for. */
  async #admit(route: Route, request: IncomingMessage): Promise<{ caller: Caller; node?: string }> {
    const caller = await this.#authenticator.identify(request);
    const pod = 'pod' in route ? this.#backend.pod(route.namespace, route.pod) : undefined;
    const node = route.node ?? pod?.nodeName;
    await this.#authorizer.require(caller, route, node);
    return { caller, node };
  }

  #pod({ namespace, pod: name }: PodRoute, node: string | undefined): PodHandle {
    const pod = this.#backend.pod(namespace, name);
    if (pod && pod.nodeName === node) return pod;
    throw new RequestError('not-found', `pod ${namespace}/${name} is not known on this node`);
  }

  #report(name: ReportName, nodeName: string | undefined, call: Call): Promise<Report> {
    if (nodeName === undefined) {
      const hint = 'use the node proxy, or a path such as /metrics/nodes/NAME/resource';
      throw new RequestError('invalid', `this port serves many nodes: ${hint}`);
    }
    const node = this.#backend.node(nodeName);
    if (!node) throw new RequestError('not-found', `node ${nodeName} is not served by this gateway`);
    return report(name, nodeName, node, call.signal);
  }
}
