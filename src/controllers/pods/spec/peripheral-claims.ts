import { conditionOf, type Condition } from '../../../kube/conditions.ts';
import type { Container, Pod } from '../../../kube/objects.ts';
import { allContainers, isSidecar, requestOf } from '../../../kube/pod-facts.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { GROUP, PERIPHERAL_PREFIX } from '../../../resources/names.ts';
import { divideUp, ONE, parseQuantity } from '../../../resources/quantity.ts';
import type { Cause } from '../../../formats/cause.ts';

/** Its message is the record, as in "camera=cam-1,cam-2 gps=gps-1". Only a gateway can write a pod's status. */
const CONDITION = `${GROUP}/PeripheralsAssigned`;

/** The names of a pod's peripherals, by class. */
export type Claim = ReadonlyMap<string, string[]>;

function classesOf({ resources }: Container): string[] {
  return Object.keys(resources?.requests ?? {}).flatMap((name) =>
    name.startsWith(PERIPHERAL_PREFIX) ? name.slice(PERIPHERAL_PREFIX.length) : [],
  );
}

function storedClaim({ status }: Pod): Claim {
  const entries =
    conditionOf(status.conditions, CONDITION)
      ?.message?.split(' ')
      .map((entry) => entry.split('=')) ?? [];
  return new Map(entries.map(([kind = '', names = '']) => [kind, names.split(',').filter(Boolean)]));
}

export function claimCondition(claim: Claim | undefined): Condition[] {
  const message = [...(claim ?? [])].map(([kind, names]) => `${kind}=${names.join()}`).join(' ');
  return message ? [{ type: CONDITION, status: 'True', reason: 'Assigned', message }] : [];
}

/** A container's part of its pod's claim. An init container has the use of those that go to later containers. */
export function shareOf(pod: Pod, container: Container, claim: Claim): Claim {
  const before = allContainers(pod).slice(0, allContainers(pod).indexOf(container));
  const running = before.filter((each) => isSidecar(each) || pod.spec.containers.includes(each));
  const shares = classesOf(container).map((kind): [string, string[]] => {
    const count = ({ resources }: Container): number =>
      Number(divideUp(parseQuantity(resources?.requests?.[PERIPHERAL_PREFIX + kind]), ONE));
    const first = running.reduce((sum, each) => sum + count(each), 0);
    return [kind, claim.get(kind)?.slice(first, first + count(container)) ?? []];
  });
  return new Map(shares.filter(([kind]) => claim.has(kind)));
}

export function claimVariables(share: Claim): [string, string][] {
  const byClass = [...share].map(([kind, names]): [string, string] => [
    `MOTELET_PERIPHERAL_${kind.toUpperCase().replaceAll('-', '_')}`,
    names.join(),
  ]);
  return share.size > 0 ? [['MOTELET_PERIPHERALS', [...share.values()].flat().join()], ...byClass] : [];
}

/** Gives each peripheral to one pod at a time. */
export class PeripheralClaims {
  /** By pod UID. It runs ahead of the pods' status. */
  readonly #claims = new Map<string, Claim>();

  of(pod: Pod): Claim {
    return this.#claims.get(pod.metadata.uid) ?? storedClaim(pod);
  }

  /**
   * Fills the pod's claim, or says what it must wait for. Failing it instead would have its controller make
   * new pods without end, as after a reboot that brings the agent up before its USB devices.
   * A pod keeps those that it has through an unplugging, but not once their Peripheral is gone.
   */
  fill(pod: Pod, { peripherals, device }: VirtualNode, others: () => Pod[]): Cause | undefined {
    // The lender's gateway does it.
    if (device.spec.borrowed) return undefined;
    const previous = this.of(pod);
    const claim = new Map<string, string[]>();
    for (const kind of new Set(allContainers(pod).flatMap(classesOf))) {
      const ofClass = peripherals.filter((each) => each.class === kind);
      const taken = others().flatMap((other) => this.of(other).get(kind) ?? []);
      const kept =
        previous
          .get(kind)
          ?.filter((name) => ofClass.some((each) => each.name === name) && !taken.includes(name)) ?? [];
      const free = ofClass.filter(
        ({ name, isConnected }) => isConnected && !taken.includes(name) && !kept.includes(name),
      );
      const wanted = Number(divideUp(requestOf(pod, PERIPHERAL_PREFIX + kind), ONE));
      const names = [...kept, ...free.map(({ name }) => name)].slice(0, wanted);
      if (names.length < wanted)
        return {
          reason: 'WaitingForPeripheral',
          message: `it needs ${wanted} of the class ${kind}, and ${names.length} are connected and free`,
        };
      claim.set(kind, names);
    }
    if (claim.size > 0) this.#claims.set(pod.metadata.uid, claim);
    return undefined;
  }

  release(podUid: string): void {
    this.#claims.delete(podUid);
  }
}
