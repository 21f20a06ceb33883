import { allEnded } from '../../kube/all-ended.ts';
import { mergeConditions, truth } from '../../kube/conditions.ts';
import { isSame } from '../../kube/difference.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { subjectOf } from '../../kube/events.ts';
import { byAge, keyOf, latestTimeOf } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { isOwnDevice, type Advertisement, type AdvertisementStatus } from '../../resources/advertisement.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { Snapshot } from '../../fleet/store/snapshot.ts';
import { BorrowedDevices } from './borrowed-devices.ts';
import { describeOffer, problemOf } from '../../resources/offer-check.ts';
import { REVOKED, verdictsFor, type OfferFacts, type OfferPolicy, type Verdict } from './verdict.ts';

/** One key for all, since the maximum is shared. */
const ALL = 'all';

/** The key of its peer, and of its Advertisement. */
const lenderOf = ({ metadata, spec }: EdgeDevice): string =>
  `${metadata.namespace}/${spec.borrowed?.advertisement}`;

function statusOf(
  { metadata, spec: { offer }, status }: Advertisement,
  verdict: Verdict,
  devices: EdgeDevice[],
): AdvertisementStatus {
  const { phase, reason, message } = verdict;
  const problem = problemOf(offer);
  const nodes = devices.map(({ metadata: { name }, spec }) => ({
    architecture: spec.borrowed?.architecture ?? '',
    device: name,
  }));
  return {
    observedGeneration: metadata.generation,
    phase,
    acceptedPrices: phase === 'Accepted' && reason !== 'ByHand' ? offer.prices : undefined,
    nodes: nodes.sort((a, b) => a.device.localeCompare(b.device)),
    conditions: mergeConditions(status?.conditions, [
      { type: 'Accepted', status: truth(phase === 'Accepted'), reason, message },
      {
        type: 'Valid',
        status: truth(!problem),
        reason: problem ? 'InvalidOffer' : 'Valid',
        message: problem ?? describeOffer(offer),
      },
    ]),
  };
}

/** Decides on each Advertisement, and keeps the Nodes of those that are accepted. */
export class Offers {
  readonly #fleet: Fleet;
  readonly #policy: OfferPolicy;
  readonly #queue: WorkQueue;
  readonly #borrowed: Snapshot;
  readonly #devices: BorrowedDevices;
  readonly #graceMs: number;
  readonly #startedAt = Date.now();

  /** Peers could not renew their offers while no gateway ran, so they have `graceMs` to come back. */
  constructor(fleet: Fleet, policy: OfferPolicy, graceMs: number) {
    this.#fleet = fleet;
    this.#policy = policy;
    this.#graceMs = graceMs;
    this.#devices = new BorrowedDevices(fleet);
    this.#borrowed = new Snapshot(fleet.store, ({ device }) => device?.spec.borrowed !== undefined);
    this.#queue = new WorkQueue({
      name: 'offers',
      concurrency: 1,
      log: fleet.log,
      reconcile: () => this.#reconcile(),
    });
    this.#queue.add(ALL);
    fleet.advertisements.onChange(() => this.#queue.add(ALL), fleet.term);
    fleet.store.onChange((entry, previous) => {
      const device = entry?.device ?? previous?.device;
      if (device && !isOwnDevice(device)) this.#queue.addAfter(ALL, 50);
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  #caseOf(advertisement: Advertisement): OfferFacts {
    const { received, validSeconds } = advertisement.spec.offer;
    const validMs = validSeconds * 1000;
    const graceMs = advertisement.status?.phase === 'Expired' ? 0 : this.#graceMs;
    const expiresAt = Math.max(
      latestTimeOf(received) + validMs,
      this.#startedAt + Math.min(graceMs, validMs),
    );
    if (expiresAt > Date.now()) this.#queue.addAfter(ALL, expiresAt - Date.now());
    return {
      advertisement,
      peer: this.#fleet.devices.get(keyOf(advertisement)),
      isExpired: expiresAt <= Date.now(),
    };
  }

  async #reconcile(): Promise<void> {
    const { advertisements } = this.#fleet;
    this.#borrowed.refresh();
    const devices = this.#borrowed.values().map(({ device }) => device as EdgeDevice);
    const cases = [...advertisements.values()].sort(byAge).map((each) => this.#caseOf(each));
    const work = [
      ...verdictsFor(cases, this.#policy).map((verdict, at) => {
        const each = cases[at] as OfferFacts;
        return this.#carryOut(
          each,
          verdict,
          devices.filter((device) => lenderOf(device) === keyOf(each.advertisement)),
        );
      }),
      ...devices
        .filter((device) => !advertisements.get(lenderOf(device)))
        .map((device) => this.#retire(device)),
    ];
    await allEnded(work);
  }

  async #retire(device: EdgeDevice): Promise<void> {
    const delayMs = await this.#devices.retire(device);
    if (delayMs < Infinity) this.#queue.addAfter(ALL, delayMs);
  }

  /** The verdict is stored first, so that the next leader counts it. */
  async #carryOut(
    { advertisement, peer }: OfferFacts,
    verdict: Verdict,
    devices: EdgeDevice[],
  ): Promise<void> {
    await this.#store(advertisement, statusOf(advertisement, verdict, devices), verdict);
    const platforms = verdict.phase === 'Accepted' ? advertisement.spec.offer.platforms : [];
    const unwanted = new Set(devices);
    for (const platform of platforms) {
      const current = devices.find(({ spec }) => spec.borrowed?.architecture === platform.architecture);
      unwanted.delete(current as EdgeDevice);
      await this.#devices.keep(peer as EdgeDevice, platform, current);
    }
    // Such a lender hears nothing more, and ends the guests by itself.
    const isOutOfReach = verdict.reason === REVOKED || verdict.phase === 'Expired';
    for (const device of unwanted) await (isOutOfReach ? this.#devices.remove(device) : this.#retire(device));
    const isOver = verdict.phase === 'Withdrawn' || verdict.reason === REVOKED;
    if (!isOver || devices.length > 0) return;
    if (verdict.phase === 'Withdrawn' && peer?.spec.peer) await this.#devices.remove(peer);
    const { metadata } = advertisement;
    await ignoring(
      [NOT_FOUND, CONFLICT],
      this.#fleet.client.delete(pathOf('advertisements', metadata), { preconditions: { uid: metadata.uid } }),
    );
  }

  async #store(
    advertisement: Advertisement,
    status: AdvertisementStatus,
    { phase, message }: Verdict,
  ): Promise<void> {
    const { client, advertisements, events } = this.#fleet;
    if (isSame(status, advertisement.status)) return;
    advertisements.remember(
      await client.replace(pathOf('advertisements', advertisement.metadata, 'status'), {
        ...advertisement,
        status,
      }),
    );
    const type = phase === 'Refused' || phase === 'Expired' ? 'Warning' : 'Normal';
    if (phase !== advertisement.status?.phase)
      events.record(subjectOf('Advertisement', advertisement), { type, reason: phase, message });
  }
}
