import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { connectPinned } from '../pki/pinned-connection.ts';
import { REPLICA_HEADER, type LogQuery, type LogTarget, type Transfer } from './backend.ts';

const ANSWER_MS = 5000;
const FORBIDDEN = 403;

interface Peer {
  /** Its kubelet's `<address>:<port>`. */
  id: string;
  secretHash?: string;
  fingerprint?: string;
}

const hashOf = (secret: string): string => createHash('sha256').update(secret).digest('hex');

function searchOf({ previous, timestamps, since, tailLines, limitBytes }: LogQuery): string {
  const fields = {
    previous,
    timestamps,
    tailLines,
    limitBytes,
    sinceTime: since && new Date(since).toISOString(),
  };
  return new URLSearchParams(
    Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]])),
  ).toString();
}

/** The little that one replica asks of another, on its kubelet port. Each knows the others from their Leases. */
export class Peers {
  readonly #replicas: { id: string; members: Peer[] };
  readonly #secret = randomBytes(32).toString('hex');

  constructor(replicas: { id: string; members: Peer[] }) {
    this.#replicas = replicas;
  }

  /** For this replica's Lease. */
  get secretHash(): string {
    return hashOf(this.#secret);
  }

  isPeer(secret: string): boolean {
    return this.#replicas.members.some(({ secretHash }) => secretHash === hashOf(secret));
  }

  /** Whether another takes this one for dead. That tells being cut off from an outage of the API server. */
  async haveGivenUsUp(signal: AbortSignal): Promise<boolean> {
    const answers = await Promise.all(
      this.#others.map((peer) => this.#ask(peer, '/healthz', signal).catch(() => undefined)),
    );
    return answers.map((response) => response?.destroy().statusCode).includes(FORBIDDEN);
  }

  /** A basic device's job log stays with the replica that ran the job. This copies it from the first that has it, if any. */
  keptLog({ namespace, pod, container }: LogTarget, query: LogQuery): Transfer<Writable> {
    const path = `/containerLogs/${namespace}/${pod}/${container}?${searchOf(query)}`;
    return async (output, signal) => {
      for (const peer of this.#others) {
        const response = await this.#ask(peer, path, signal).catch(() => undefined);
        if (response?.statusCode === 200) return pipeline(response, output, { end: false, signal });
        response?.destroy();
      }
    };
  }

  get #others(): Peer[] {
    return this.#replicas.members.filter(({ id }) => id !== this.#replicas.id);
  }

  async #ask({ id, fingerprint }: Peer, path: string, signal: AbortSignal): Promise<http.IncomingMessage> {
    const { socket } = await connectPinned(id, fingerprint, ANSWER_MS);
    socket.setTimeout(ANSWER_MS, () => socket.destroy(new Error('no answer')));
    const request = http.get({
      path,
      headers: { [REPLICA_HEADER]: this.#secret },
      createConnection: () => socket,
      signal,
    });
    const [response] = (await once(
      request.on('error', () => {}),
      'response',
    )) as [http.IncomingMessage];
    socket.setTimeout(0);
    return response;
  }
}
