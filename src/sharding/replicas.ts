import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { GROUP } from '../resources/names.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { KubeClient } from '../kube/client.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { leaseTime, type Lease } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Informer } from '../kube/informer.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { mayWrite, nextReplicaState, type ReplicaEvent, type ReplicaState } from './replica-state.ts';

export const LEASE_LABEL = `${GROUP}/gateway`;
export const PROFILE_ANNOTATION = `${GROUP}/replica`;
const LEADER = 'motelet-leader';
const RENEWALS_PER_TERM = 5;
/** A replica stops writing this far into its term, so before any other may take its place. */
const SAFE_FRACTION = 0.8;

/** What a replica tells the others. Stored as JSON. */
export interface Profile {
  version: 1;
  /** Its kubelet's `<address>:<port>`, which no two live processes can share. */
  id: string;
  /** It is stopping, and takes on nothing more. */
  isLeaving?: boolean;
  reachesBroker?: boolean;
  /** Those that it is confined to. */
  namespaces?: string[];
  /** SHA-256 of the secret that it shows to other replicas, and of its kubelet's certificate. */
  secretHash?: string;
  fingerprint?: string;
}

export interface ReplicasOptions {
  /** One of its own, so that no backlog of other requests can delay a renewal. */
  client: KubeClient;
  namespace: string;
  /** A replica that has not renewed its Lease for this long is dead. */
  termMs: number;
  /** Resolves once every watch has all that happened before the call. */
  catchUp(): Promise<void>;
  log: Logger;
}

function profileOf({ metadata }: Lease): Profile | undefined {
  try {
    const profile = JSON.parse(metadata.annotations?.[PROFILE_ANNOTATION] ?? '') as Profile;
    return typeof profile.id === 'string' ? profile : undefined;
  } catch {
    return undefined;
  }
}

/** An API server that does not answer must not hold up a stop: the Lease then runs out by itself. */
const briefly = (): Promise<void> => sleep(1000, undefined, { ref: false });

/** Both clocks, since a suspended machine stops the one and an operator may set the other. */
const bothClocks = (): [number, number] => [performance.now(), Date.now()];
const since = ([steady, wall]: [number, number]): number =>
  Math.max(performance.now() - steady, Date.now() - wall);

/** The gateway's replicas: each renews a Lease of its own, and a live one holds the leader's. */
export class Replicas {
  readonly leases: Informer<Lease>;

  readonly #options: ReplicasOptions;
  readonly #queue: WorkQueue;
  readonly #process = randomBytes(6).toString('hex');
  readonly #live = new Map<string, { profile: Profile; seenAt: number }>();
  readonly #listeners: (() => void)[] = [];
  #profile: Profile = { version: 1, id: '' };
  #renewedAt: [number, number] = [-Infinity, -Infinity];
  #renewals = 0;
  #state: ReplicaState = 'joining';
  #told = '';

  constructor(options: ReplicasOptions) {
    const { client, namespace, log } = options;
    this.#options = options;
    this.leases = new Informer(client, log, {
      path: pathOf('leases', { namespace }),
      query: { labelSelector: LEASE_LABEL },
    });
    const tasks = { renew: () => this.#renew(), elect: () => this.#elect(), recover: () => this.#recover() };
    this.#queue = new WorkQueue({
      name: 'replicas',
      concurrency: 3,
      log,
      maxBackoffMs: 500,
      reconcile: (task) => tasks[task as keyof typeof tasks](),
    });
    this.leases.onChange((current, previous) => this.#observe(current, previous));
  }

  /** Empty until it has joined. */
  get id(): string {
    return this.#profile.id;
  }

  /** The live ones, this one included. */
  get members(): Profile[] {
    return [...this.#live.values()].map(({ profile }) => profile);
  }

  get isLeader(): boolean {
    return this.id !== '' && this.#leaderLease?.spec.holderIdentity === this.id && !this.#profile.isLeaving;
  }

  /** A lapse is noticed on asking, since after a freeze no timer would come first. */
  get state(): ReplicaState {
    if (since(this.#renewedAt) > SAFE_FRACTION * this.#options.termMs) this.#transition('leaseLapsed');
    return this.#state;
  }

  /** Others may have taken it for dead, or it has yet to join. It must not write. */
  get isFenced(): boolean {
    return !mayWrite(this.state);
  }

  /** Whether another replica stays, and can take this one's devices. */
  get hasSuccessor(): boolean {
    return this.members.some(({ id, isLeaving }) => id !== this.id && !isLeaving);
  }

  get renewals(): number {
    return this.#renewals;
  }

  /** Ask before joining. The last renewal, if Leases were left behind and all of them have run out. */
  get allDeadSince(): string | undefined {
    const renewals = [...this.leases.values()].flatMap(({ spec }) => spec.renewTime ?? []);
    const last = renewals.sort().at(-1);
    return last && Date.now() - Date.parse(last) > this.#options.termMs ? last : undefined;
  }

  /** Another replica takes this one for dead. That counts only while it is fenced. */
  noteGivenUp(): void {
    this.#transition('givenUpByOthers');
  }

  isAlive(id: string | undefined): boolean {
    return id !== undefined && this.#live.has(id);
  }

  /** For a change of the members, of their profiles or of the leader. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Call once `leases` has synced. A gateway that restarts at its old address carries on at once. */
  async join(profile: Omit<Profile, 'version'>): Promise<void> {
    this.#profile = { ...this.#profile, ...profile };
    this.#renewedAt = bothClocks();
    this.#transition('joined');
    await this.#renew();
    await this.#elect();
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.race([this.#queue.run(signal), once(signal, 'abort').then(briefly)]);
  }

  /** Gives up the lead, and tells the others to send it nothing more. */
  beginLeaving(): void {
    this.#transition('stopping');
    this.announce({ isLeaving: true });
  }

  announce(change: Partial<Profile>): void {
    this.#profile = { ...this.#profile, ...change };
    if (this.id) this.#queue.add('renew');
  }

  /** Lets the others take over at once. Call after `run` has settled. */
  async leave(): Promise<void> {
    const removal = this.id && this.#options.client.delete(this.#pathOf(this.#name)).catch(() => {});
    await Promise.race([removal, briefly()]);
  }

  get #name(): string {
    return `motelet-gateway-${this.id.replace(/\W+/g, '-').replace(/^-/, '')}`;
  }

  get #leaderLease(): Lease | undefined {
    return this.leases.get(`${this.#options.namespace}/${LEADER}`);
  }

  #transition(event: ReplicaEvent): void {
    this.#state = nextReplicaState(this.#state, event);
  }

  #pathOf(name?: string): string {
    return pathOf('leases', { namespace: this.#options.namespace, name });
  }

  async #renew(): Promise<void> {
    const { client, termMs } = this.#options;
    const sentAt = bothClocks();
    const lease = {
      metadata: {
        name: this.#name,
        labels: { [LEASE_LABEL]: 'replica' },
        annotations: { [PROFILE_ANNOTATION]: JSON.stringify(this.#profile) },
      },
      spec: {
        holderIdentity: this.#process,
        leaseDurationSeconds: Math.ceil(termMs / 1000),
        renewTime: leaseTime(),
      },
    };
    const renewed =
      (await ignoring([NOT_FOUND], client.patch<Lease>(this.#pathOf(this.#name), 'merge', lease))) ??
      (await client.create<Lease>(this.#pathOf(), lease));
    if (this.isFenced) this.#queue.add('recover');
    this.#renewedAt = sentAt;
    // Later ones must come through the watch, whose delay they measure.
    if (this.#renewals++ === 0) this.leases.remember(renewed);
    this.#queue.addAfter('renew', termMs / RENEWALS_PER_TERM - since(sentAt));
  }

  async #recover(): Promise<void> {
    if (!this.isFenced) return;
    await Promise.all([this.#options.catchUp(), this.leases.catchUp()]);
    this.#transition('caughtUp');
    if (this.#profile.isLeaving) this.#transition('stopping');
    this.#options.log.info('back in touch with the cluster');
    this.#queue.add('elect');
  }

  #observe(current: Lease | undefined, previous: Lease | undefined): void {
    const profile = profileOf((current ?? previous) as Lease);
    const isOwn = profile?.id === this.id;
    if (profile && isOwn) this.#observeOwn(current);
    if (profile && current) this.#live.set(profile.id, { profile, seenAt: performance.now() });
    else if (profile && !isOwn) this.#live.delete(profile.id);
    this.#tell();
  }

  /** Others are judged only when our own renewal comes back, which shows that theirs could have. */
  #observeOwn(lease: Lease | undefined): void {
    const { termMs, log } = this.#options;
    const now = performance.now();
    // A restore of etcd may bring back the Lease of an earlier process at this address.
    const isRecent = Date.parse(lease?.spec.renewTime ?? '') > performance.timeOrigin;
    if (isRecent && lease?.spec.holderIdentity !== this.#process)
      log.error(
        { id: this.id },
        'another gateway has the same kubelet address; give each its own --advertise-address',
      );
    const wasCutOff = now - (this.#live.get(this.id)?.seenAt ?? now) > termMs / 2;
    for (const [id, member] of this.#live) {
      if (wasCutOff) member.seenAt = now;
      else if (id !== this.id && now - member.seenAt > termMs) this.#live.delete(id);
    }
  }

  #tell(): void {
    const state = JSON.stringify([this.members, this.#leaderLease?.spec.holderIdentity]);
    if (!this.id || state === this.#told) return;
    this.#told = state;
    this.#queue.add('elect');
    for (const listener of this.#listeners) listener();
  }

  async #elect(): Promise<void> {
    if (this.state !== 'active') return;
    const lease = this.#leaderLease;
    const holder = this.#live.get(lease?.spec.holderIdentity ?? '');
    if (!holder || holder.profile.isLeaving) await this.#takeOver(lease);
    if (this.isLeader) await this.#removeDead();
  }

  async #takeOver(lease: Lease | undefined): Promise<void> {
    const { client, log } = this.#options;
    const body = {
      metadata: {
        name: LEADER,
        labels: { [LEASE_LABEL]: 'leader' },
        resourceVersion: lease?.metadata.resourceVersion,
      },
      spec: {
        holderIdentity: this.id,
        acquireTime: leaseTime(),
        leaseTransitions: (lease?.spec.leaseTransitions ?? -1) + 1,
      },
    };
    const write = lease
      ? client.patch<Lease>(this.#pathOf(LEADER), 'merge', body)
      : client.create<Lease>(this.#pathOf(), body);
    const won = await ignoring([CONFLICT], write);
    if (won) log.info({ id: this.id }, 'this replica is the leader');
    if (won) this.leases.remember(won);
  }

  async #removeDead(): Promise<void> {
    for (const lease of this.leases.values()) {
      const { name, resourceVersion } = lease.metadata;
      if (name !== LEADER && !this.isAlive(profileOf(lease)?.id))
        await ignoring(
          [NOT_FOUND, CONFLICT],
          this.#options.client.delete(this.#pathOf(name), { preconditions: { resourceVersion } }),
        );
    }
  }
}
