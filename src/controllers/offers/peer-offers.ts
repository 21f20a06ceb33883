import { conditionOf } from '../../kube/conditions.ts';
import { keyOf } from '../../kube/objects.ts';
import { storedSpecOf } from '../../kube/overrides.ts';
import { pathOf } from '../../kube/paths.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import { defaultTopicNamespace } from '../../protocol/vocabulary.ts';
import type { Advertisement, Offer } from '../../resources/advertisement.ts';
import { API_VERSION } from '../../resources/names.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { isSame } from '../../kube/difference.ts';
import type { OfferVerdict } from '../../session/offers.ts';
import type { DeviceSession } from '../../session/device-session.ts';

function verdictOf({ metadata, status = {} }: Advertisement): OfferVerdict {
  const nodes = status.nodes?.map(({ architecture, device: name }) => {
    const device = `${metadata.namespace}/${name}`;
    return { architecture, device, topicNamespace: defaultTopicNamespace(device) };
  });
  const { reason, message } = conditionOf(status.conditions, 'Accepted') ?? {};
  return { phase: status.phase, reason, message, nodes };
}

/** Stores each peer's latest offer in its Advertisement, and tells the peer the verdict. */
export function peerOffers({ client, advertisements }: Cluster, virtualNodes: VirtualNodes): WorkQueue {
  const stored = new WeakMap<Offer, string>();
  const told = new WeakMap<DeviceSession, { verdict: OfferVerdict; offer: Offer }>();

  function tell(session: DeviceSession, offer: Offer, advertisement: Advertisement): void {
    const verdict = verdictOf(advertisement);
    const last = told.get(session);
    if (last?.offer === offer && isSame(last.verdict, verdict)) return;
    told.set(session, { verdict, offer });
    session.offers?.answer(verdict);
  }

  function store({ device }: VirtualNode, offer: Offer): Promise<Advertisement> {
    const { namespace, name, uid } = device.metadata;
    const current = advertisements.get(keyOf(device));
    if (current)
      return client.replace(pathOf('advertisements', current.metadata), {
        ...current,
        metadata: { ...current.metadata, managedFields: undefined },
        spec: { ...storedSpecOf(current), offer },
      });
    const metadata = { name, ownerReferences: [{ apiVersion: API_VERSION, kind: 'EdgeDevice', name, uid }] };
    const body = { apiVersion: API_VERSION, kind: 'Advertisement', metadata, spec: { offer } };
    return client.create(pathOf('advertisements', { namespace }), body);
  }

  async function reconcile(virtual: VirtualNode): Promise<void> {
    const { key, session } = virtual;
    const { offer } = virtual.status;
    if (!session || !offer) return;
    const current = advertisements.get(key);
    // Before the write, so that an outage of our API server does not look like silence.
    if (current?.status) tell(session, offer, current);
    if (current && stored.get(offer) === current.metadata.uid) return;
    stored.set(offer, advertisements.remember(await store(virtual, offer)).metadata.uid);
  }

  const queue = virtualNodes.ownedQueue({
    name: 'peer-offers',
    concurrency: 2,
    whileFenced: true,
    reconcile,
  });
  virtualNodes.onChange(({ virtual }) => virtual.device.spec.peer && queue.add(virtual.key));
  advertisements.onChange((current, previous) => queue.add(keyOf((current ?? previous) as Advertisement)));
  return queue;
}
