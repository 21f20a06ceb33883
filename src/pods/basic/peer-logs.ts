import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Writable } from 'node:stream';
import tls from 'node:tls';
import type { Pod } from '../../kube/objects.ts';
import type { Profile, Replicas } from '../../kube/replicas.ts';
import { REPLICA_HEADER, type LogQuery, type Transfer } from '../../kubelet/backend.ts';

const ANSWER_MS = 5000;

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

/** A basic device's job log stays with the replica that ran the job. This fetches it from there once the device has moved. */
export class PeerLogs {
  readonly #replicas: Replicas;
  readonly #secret = randomBytes(32).toString('hex');

  constructor(replicas: Replicas) {
    this.#replicas = replicas;
  }

  /** For this replica's profile. */
  get secretHash(): string {
    return hashOf(this.#secret);
  }

  isPeer(secret: string): boolean {
    return this.#replicas.members.some(({ secretHash }) => secretHash === hashOf(secret));
  }

  /** Copies the log from the first replica that has it, and nothing if none has. It does not follow. */
  fetch({ metadata }: Pod, container: string, query: LogQuery): Transfer<Writable> {
    const path = `/containerLogs/${metadata.namespace}/${metadata.name}/${container}?${searchOf(query)}`;
    return async (output, signal) => {
      for (const peer of this.#replicas.members.filter(({ id }) => id !== this.#replicas.id)) {
        const response = await this.#ask(peer, path, signal).catch(() => undefined);
        if (response?.statusCode === 200) return pipeline(response, output, { end: false, signal });
        response?.destroy();
      }
    };
  }

  async #ask({ id, fingerprint }: Profile, path: string, signal: AbortSignal): Promise<http.IncomingMessage> {
    const { hostname, port } = new URL(`tls://${id}`);
    // Its certificate is checked against its Lease instead, before anything is sent.
    const socket = tls.connect({
      host: hostname.replace(/^\[|\]$/g, ''),
      port: Number(port),
      rejectUnauthorized: false,
    });
    socket.on('error', () => {}).setTimeout(ANSWER_MS, () => socket.destroy(new Error('no answer')));
    await once(socket, 'secureConnect');
    if (socket.getPeerX509Certificate()?.fingerprint256 !== fingerprint)
      socket.destroy(new Error('it is not that replica'));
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
