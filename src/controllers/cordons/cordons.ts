import { conditionOf } from '../../kube/conditions.ts';
import { ownerOf } from '../../kube/device-nodes.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { subjectOf, type EventText } from '../../kube/events.ts';
import { latestTimeOf, type Node, type Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { parseDuration } from '../../resources/duration.ts';
import { CORDON_ANNOTATION, PARKING_TAINT, WITHDRAWN_TAINT } from '../../resources/names.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { isAbsent, isRegistered, type DeviceEntry, type FleetEntry } from '../../fleet/store/entry.ts';
import { Snapshot } from '../../fleet/store/snapshot.ts';

/** One key for the whole fleet, since the budget is shared. */
const FLEET = 'fleet';
/** The control plane's taint for a cordon. */
const UNSCHEDULABLE = 'node.kubernetes.io/unschedulable';

export type CordonBudget = { count: number } | { percent: number };
type Registered = DeviceEntry & { node: Node };

const markOf = ({ node }: FleetEntry): string | undefined => node?.metadata.annotations?.[CORDON_ANNOTATION];
const isOurs = (entry: FleetEntry): boolean =>
  markOf(entry) === 'true' && entry.node?.spec.unschedulable === true;
const isAiling = ({ device }: FleetEntry): boolean =>
  device?.status?.phase === 'Unhealthy' && device.spec.health?.cordonAfter !== undefined;
const isOfInterest = (entry: FleetEntry | undefined): boolean =>
  entry !== undefined && (isAiling(entry) || markOf(entry) !== undefined);

/** When the pod was evicted through the API that `kubectl drain` uses. */
function evictedAt(pod: Pod | undefined): string | undefined {
  const disruption = conditionOf(pod?.status?.conditions, 'DisruptionTarget');
  return disruption?.reason === 'EvictionByEvictionAPI' ? disruption.lastTransitionTime : undefined;
}

function dueAt({ device }: Registered): number {
  // Ready was False already while it was not connected.
  const times = [
    conditionOf(device.status?.conditions, 'Ready')?.lastTransitionTime,
    device.status?.connection?.since,
  ];
  return (
    Math.max(...times.map((time) => latestTimeOf(time ?? '') || 0)) +
    parseDuration(device.spec.health?.cordonAfter ?? '')
  );
}

/** Cordons devices that have opted in and stay unhealthy, and lifts those cordons and no others. */
export class Cordons {
  readonly #fleet: Fleet;
  readonly #budget: CordonBudget;
  readonly #registered: Snapshot;
  readonly #concerned: Snapshot;
  readonly #queue: WorkQueue;
  /** Those that have been told why they are not cordoned. */
  #passedOver = new Set<string>();
  /** Those that someone has begun to drain under our cordon. */
  readonly #drained = new Set<string>();

  constructor(fleet: Fleet, budget: CordonBudget) {
    this.#fleet = fleet;
    this.#budget = budget;
    this.#registered = new Snapshot(fleet.store, isRegistered);
    this.#concerned = new Snapshot(fleet.store, (entry) => isRegistered(entry) && isOfInterest(entry));
    this.#queue = new WorkQueue({
      name: 'cordons',
      concurrency: 1,
      log: fleet.log,
      reconcile: () => this.#reconcile(),
    });
    fleet.store.onChange((entry, previous) => {
      if (isOfInterest(entry) || isOfInterest(previous)) this.#queue.add(FLEET);
      else if (this.#passedOver.size > 0) this.#queue.addAfter(FLEET, 1000);
    });
    fleet.pods.onChange((pod, previous) => pod && this.#noticeDrain(pod, previous), fleet.term);
  }

  /** kubectl writes nothing to a Node that is cordoned already, so only its evictions show a drain. */
  #noticeDrain(pod: Pod, previous: Pod | undefined): void {
    const at = evictedAt(pod);
    if (!at || evictedAt(previous)) return;
    const node = this.#fleet.nodes.get(pod.spec.nodeName);
    const entry = node && this.#fleet.store.get(ownerOf(node) ?? '');
    if (!entry || !isOurs(entry)) return;
    const taints = node.spec.taints ?? [];
    const isOurDrain = taints.some(({ key }) => key === PARKING_TAINT || key === WITHDRAWN_TAINT);
    // A new leader also finds pods that were evicted before the cordon, and have yet to stop.
    const isOld = !previous && at < (taints.find(({ key }) => key === UNSCHEDULABLE)?.timeAdded ?? '');
    if (isOurDrain || isOld) return;
    this.#drained.add(entry.key);
    this.#queue.add(FLEET);
  }

  run(signal: AbortSignal): Promise<void> {
    this.#queue.add(FLEET);
    return this.#queue.run(signal);
  }

  #entries(): Registered[] {
    this.#concerned.refresh();
    return this.#concerned.values() as Registered[];
  }

  async #reconcile(): Promise<void> {
    for (const entry of this.#entries()) if (markOf(entry)) await this.#review(entry);
    for (const key of this.#drained)
      if (!this.#entries().some((entry) => entry.key === key && isOurs(entry))) this.#drained.delete(key);
    const ailing = this.#entries().filter((entry) => !markOf(entry) && !entry.node.spec.unschedulable);
    const passedOver = new Set<string>();
    for (const entry of ailing.sort((a, b) => dueAt(a) - dueAt(b))) {
      if (dueAt(entry) > Date.now()) {
        this.#queue.addAfter(FLEET, dueAt(entry) - Date.now());
        break;
      }
      const objection = this.#objection(entry);
      if (!objection) await this.#cordon(entry);
      else if (!this.#passedOver.has(entry.key))
        this.#note(entry, { type: 'Warning', reason: 'NotCordoned', message: objection });
      if (objection) passedOver.add(entry.key);
    }
    this.#passedOver = passedOver;
  }

  #objection({ device }: Registered): string | undefined {
    this.#registered.refresh();
    const all = this.#registered;
    const max =
      'count' in this.#budget ? this.#budget.count : Math.ceil((all.size * this.#budget.percent) / 100);
    if (this.#entries().filter(isOurs).length >= max)
      return `It is unhealthy, but the gateway's --cordon-budget of ${max} is spent; look for a common cause`;
    const others = all
      .values()
      .filter(
        (each) => each.device !== device && each.device?.metadata.namespace === device.metadata.namespace,
      );
    return others.length > 0 && others.every((each) => each.node?.spec.unschedulable || isAbsent(each))
      ? 'It is unhealthy, but it is the last device of its namespace that is neither cordoned nor offline'
      : undefined;
  }

  /** The gateway's Node writer tells of it, as advice. */
  async #cordon({ node }: Registered): Promise<void> {
    await this.#write(node, 'true', true);
  }

  async #review(entry: Registered): Promise<void> {
    const { device, node } = entry;
    // One that went offline while it was unhealthy has not shown that it is well.
    const isWell = device.status?.phase === 'Running' || device.spec.health?.cordonAfter === undefined;
    if (!isOurs(entry)) {
      if (isWell || markOf(entry) !== 'overruled') await this.#write(node, isWell ? null : 'overruled');
    } else if (this.#drained.has(entry.key)) {
      await this.#write(node, isWell ? null : 'overruled');
      this.#note(entry, {
        type: 'Normal',
        reason: 'CordonKept',
        message: `Its pods are being evicted, as by a drain, so the cordon stays until: kubectl uncordon ${node.metadata.name}`,
      });
    } else if (isWell) {
      const mayLift = await this.#wasLastCordonedByUs(node);
      await this.#write(node, null, mayLift ? null : undefined);
      if (mayLift)
        this.#note(entry, {
          type: 'Normal',
          reason: 'Uncordoned',
          message: 'The automatic cordon was lifted',
        });
    }
  }

  /** An operator may have lifted our cordon and set their own while no gateway was watching. */
  async #wasLastCordonedByUs({ metadata }: Node): Promise<boolean> {
    const { managedFields = [] } = (await this.#fleet.client.get<Node>(pathOf('nodes', metadata))).metadata;
    const setters = managedFields.filter(({ fieldsV1 }) =>
      JSON.stringify(fieldsV1).includes('"f:unschedulable"'),
    );
    return setters.every(({ manager }) => manager === 'motelet');
  }

  async #write({ metadata }: Node, mark: string | null, unschedulable?: true | null): Promise<void> {
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion, annotations: { [CORDON_ANNOTATION]: mark } },
      spec: { unschedulable },
    };
    const written = await ignoring(
      [NOT_FOUND],
      this.#fleet.client.patch<Node>(pathOf('nodes', metadata), 'merge', patch),
    );
    if (written) this.#fleet.nodes.remember(written);
  }

  #note({ device }: Registered, event: EventText): void {
    this.#fleet.events.record(subjectOf('EdgeDevice', device), event);
  }
}
