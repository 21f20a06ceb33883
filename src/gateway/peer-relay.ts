import type { Connection } from '../broker/connection.ts';
import type { VirtualNodes } from '../node/virtual-nodes.ts';

const VERB = 'relay/';

interface Peers<Peer> {
  leaving: Peer[];
  staying: Peer[];
  post(peer: Peer, verb: string, body: Buffer): Promise<Buffer>;
}

/**
 * A JSON device that publishes on connections of its own reaches whichever replica the balancer picks.
 * That one passes the message to the replica that has the device's subscription.
 */
export class PeerRelay<Peer = unknown> {
  readonly #virtualNodes: VirtualNodes;
  readonly #peers: Peers<Peer>;

  constructor(virtualNodes: VirtualNodes, peers: Peers<Peer>) {
    this.#virtualNodes = virtualNodes;
    this.#peers = peers;
  }

  /** As `AuthHooks.relay`. */
  async relay(publisher: Connection, payload: Uint8Array): Promise<boolean> {
    const { device } = publisher.identity;
    if (!device || !this.#virtualNodes.admit(publisher)) return false;
    if (!this.#virtualNodes.jsonSubscriptionOf(device) && (await this.#passOn(publisher, payload)))
      return true;
    return this.#virtualNodes.relay(publisher, payload);
  }

  /** Undefined for another verb. Else empty if the device is not subscribed here, or how many bytes were of no use. */
  answer(verb: string, body: Buffer): Buffer | undefined {
    if (!verb.startsWith(VERB)) return undefined;
    const subscription = this.#virtualNodes.jsonSubscriptionOf(verb.slice(VERB.length));
    if (!subscription) return Buffer.alloc(0);
    let wastedBytes = 0;
    const wasted = (bytes: number): void => void (wastedBytes += bytes);
    subscription.relay(
      { traffic: { received: body.length, sent: 0 }, isOpen: false, wasted, close() {} },
      body,
    );
    return Buffer.from(String(wastedBytes));
  }

  /** All are asked, since the answer to a greeting may come before the cluster says who has the device. */
  #passOn(publisher: Connection, payload: Uint8Array): Promise<boolean> {
    const posts = [...this.#peers.leaving, ...this.#peers.staying].map(async (peer) => {
      const answer = await this.#peers.post(peer, VERB + publisher.identity.device, Buffer.from(payload));
      if (answer.length === 0) throw new Error('the device is not subscribed there');
      publisher.wasted(Number(answer));
      return true;
    });
    return Promise.any(posts).catch(() => false);
  }
}
