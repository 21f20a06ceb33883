import { conditionOf } from '../../kube/conditions.ts';
import { keyOf, timestamp } from '../../kube/objects.ts';
import { storedSpecOf } from '../../kube/overrides.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { Link } from '../../dialects/motelet/link.ts';
import { CmdKind, decodeBody, encodeBody, wire } from '../../protocol/envelope.ts';
import { printable } from '../../protocol/text.ts';
import { defaultTopicNamespace, OFFER_LIMITS } from '../../protocol/vocabulary.ts';
import type { Advertisement, Offer, Platform } from '../../resources/advertisement.ts';
import { API_VERSION } from '../../resources/names.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../node/virtual-nodes.ts';

type Received = NonNullable<VirtualNode['status']['offer']>;

/** With one entry too many, if it has that, for which it is refused. */
function bounded(amounts: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(amounts).slice(0, OFFER_LIMITS.resources + 1);
  return Object.fromEntries(entries.map(([name, text]) => [printable(name, 317), printable(text, 40)]));
}

function platformFrom({
  architecture = '',
  resources,
  largestPod,
  images = [],
}: wire.Offer.Platform.$Properties): Platform {
  return {
    architecture: printable(architecture, 63),
    resources: bounded(resources),
    largestPod: bounded(largestPod),
    images: images.slice(0, OFFER_LIMITS.images).map((name) => printable(name, OFFER_LIMITS.imageName)),
  };
}

function offerFrom({ bytes, at }: Received): Offer {
  const [received, longest] = [timestamp(at), OFFER_LIMITS.validSeconds];
  try {
    const { platforms, prices, validSeconds, withdrawn } = decodeBody(wire.Offer, bytes);
    return {
      received,
      validSeconds: Math.min(validSeconds || longest, longest),
      withdrawn,
      prices: bounded(prices),
      platforms: platforms.slice(0, OFFER_LIMITS.platforms + 1).map(platformFrom),
    };
  } catch (error) {
    const unreadable = printable(messageOf(error), 200);
    return { received, validSeconds: longest, withdrawn: false, prices: {}, platforms: [], unreadable };
  }
}

function verdictOf({ metadata, status = {} }: Advertisement): Uint8Array {
  const nodes = status.nodes?.map(({ architecture, device: name }) => {
    const device = `${metadata.namespace}/${name}`;
    return { architecture, device, topicNamespace: defaultTopicNamespace(device) };
  });
  const { reason, message } = conditionOf(status.conditions, 'Accepted') ?? {};
  return encodeBody(wire.OfferVerdictCmd, { phase: status.phase, reason, message, nodes });
}

/** Stores each peer's latest offer in its Advertisement, and tells the peer the verdict. */
export function peerOffers(
  { client, advertisements }: Cluster,
  virtualNodes: VirtualNodes,
  log: Logger,
): WorkQueue {
  const stored = new WeakMap<Received, string>();
  const told = new WeakMap<Link, { verdict: Uint8Array; offer: Received }>();

  function tell(link: Link, offer: Received, advertisement: Advertisement): void {
    const [verdict, last] = [verdictOf(advertisement), told.get(link)];
    if (last?.offer === offer && Buffer.compare(last.verdict, verdict) === 0) return;
    told.set(link, { verdict, offer });
    link.channel.send(0, { kind: CmdKind.OFFER_VERDICT, payload: verdict });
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

  async function reconcile(key: string): Promise<void> {
    const virtual = virtualNodes.get(key);
    const [link, offer] = [virtual?.link, virtual?.status.offer];
    if (!virtual?.isHeld || !link || !offer) return;
    const current = advertisements.get(key);
    // Before the write, so that an outage of our API server does not look like silence.
    if (current?.status) tell(link, offer, current);
    if (current && stored.get(offer) === current.metadata.uid) return;
    stored.set(offer, advertisements.remember(await store(virtual, offerFrom(offer))).metadata.uid);
  }

  const queue: WorkQueue = new WorkQueue({ name: 'peer-offers', concurrency: 2, log, reconcile });
  virtualNodes.changes$.subscribe(({ virtual }) => virtual.device.spec.peer && queue.add(virtual.key));
  advertisements.onChange((current, previous) => queue.add(keyOf((current ?? previous) as Advertisement)));
  return queue;
}
