import type { Connection } from '../broker/connection.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import { JsonConnection } from '../dialects/motelet/json-connection.ts';
import { Link } from '../dialects/motelet/link.ts';
import { EarlyMessages } from '../dialects/motelet/early-messages.ts';
import type { Faults } from '../telemetry/faults.ts';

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
  /** The latest of each device that has spoken JSON. */
  readonly #json = new WeakMap<object, JsonConnection>();
  readonly #earlyMessages = new EarlyMessages();

  constructor(virtualNodes: VirtualNodes, peers: Peers<Peer>) {
    this.#virtualNodes = virtualNodes;
    this.#peers = peers;
  }

  /** As `AuthHooks.relay`. */
  async relay(publisher: Connection, payload: Uint8Array): Promise<boolean> {
    const { device } = publisher.identity;
    if (!device || !this.#virtualNodes.admission.admit(publisher)) return false;
    if (!this.#subscriptionOf(device) && (await this.#passOn(publisher, payload))) return true;
    const json = this.#subscriptionOf(device);
    if (json) json.relay(publisher, payload);
    else this.#earlyMessages.hold(publisher, payload);
    return json !== undefined;
  }

  connected(connection: Connection, faults: Faults): void {
    const virtual = this.#virtualNodes.get(connection.identity.device);
    let json: JsonConnection | undefined;
    this.#virtualNodes.admission.connected(connection, () => {
      if (connection.speaksJson && virtual)
        this.#json.set(virtual, (json = new JsonConnection(connection, this.#json.get(virtual))));
      return new Link(json ?? connection, faults);
    });
    if (!json) return;
    // The connection that has now subscribed kept its own.
    for (const { publisher, payload } of this.#earlyMessages.take(connection.identity.device))
      if (publisher !== connection) json.relay(publisher, payload);
  }

  #subscriptionOf(device: string): JsonConnection | undefined {
    const virtual = this.#virtualNodes.get(device);
    const json = virtual && this.#json.get(virtual);
    return json?.isOpen ? json : undefined;
  }

  /** Undefined for another verb. Else empty if the device is not subscribed here, or how many bytes were of no use. */
  answer(verb: string, body: Buffer): Buffer | undefined {
    if (!verb.startsWith(VERB)) return undefined;
    const subscription = this.#subscriptionOf(verb.slice(VERB.length));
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
