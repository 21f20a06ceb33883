import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { connectPinned } from '../pki/pinned-connection.ts';
import { REPLICA_HEADER, REPLICA_PATH } from './backend.ts';

const ANSWER_MS = 5000;
const FORBIDDEN = 403;

interface ReplicaAddress {
  /** Its kubelet's `<address>:<port>`. */
  id: string;
  isLeaving?: boolean;
  secretHash?: string;
  fingerprint?: string;
}

const hashOf = (secret: string): string => createHash('sha256').update(secret).digest('hex');

/** The little that one replica asks of another, on its kubelet port. Each knows the others from their Leases. */
export class ReplicaClient {
  readonly #replicas: { id: string; members: ReplicaAddress[] };
  readonly #secret = randomBytes(32).toString('hex');

  constructor(replicas: { id: string; members: ReplicaAddress[] }) {
    this.#replicas = replicas;
  }

  /** For this replica's Lease. */
  get secretHash(): string {
    return hashOf(this.#secret);
  }

  isReplica(secret: string): boolean {
    return this.#replicas.members.some(({ secretHash }) => secretHash === hashOf(secret));
  }

  /** Whether another takes this one for dead. That tells being cut off from an outage of the API server. */
  async haveGivenUsUp(signal: AbortSignal): Promise<boolean> {
    const answers = await Promise.all(
      this.#others.map((replica) => this.#ask(replica, { path: '/healthz', signal }).catch(() => undefined)),
    );
    return answers.map((response) => response?.destroy().statusCode).includes(FORBIDDEN);
  }

  get leaving(): ReplicaAddress[] {
    return this.#others.filter(({ isLeaving }) => isLeaving);
  }

  /** Each replica has them in the same order. */
  get staying(): ReplicaAddress[] {
    return this.#others.filter(({ isLeaving }) => !isLeaving).sort((a, b) => a.id.localeCompare(b.id));
  }

  /** Resolves to what that replica's `answerReplica` gives. */
  async post(replica: ReplicaAddress, verb: string, body: Buffer): Promise<Buffer> {
    const response = await this.#ask(replica, { method: 'POST', path: REPLICA_PATH + verb }, body);
    const answer = await buffer(response);
    if (response.statusCode !== 200)
      throw new Error(`the replica ${replica.id} answered ${response.statusCode}`);
    return answer;
  }

  get #others(): ReplicaAddress[] {
    return this.#replicas.members.filter(({ id }) => id !== this.#replicas.id);
  }

  async #ask(
    { id, fingerprint }: ReplicaAddress,
    options: http.RequestOptions,
    body?: Buffer,
  ): Promise<http.IncomingMessage> {
    const { socket } = await connectPinned(id, fingerprint, ANSWER_MS);
    socket.setTimeout(ANSWER_MS, () => socket.destroy(new Error('no answer')));
    const request = http.request({
      ...options,
      headers: { [REPLICA_HEADER]: this.#secret },
      createConnection: () => socket,
    });
    request.on('error', () => {}).end(body);
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    return response;
  }
}
