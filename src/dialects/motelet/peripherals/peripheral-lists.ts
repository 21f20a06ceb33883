import { inflateRawSync } from 'node:zlib';
import { CmdKind, decodeBody, encodeBody, MsgKind, ProtocolError, wire } from '../../../protocol/envelope.ts';
import { TokenBucket } from '../../../protocol/token-bucket.ts';
import type { Discovered, PeripheralNews } from '../../../session/peripherals.ts';
import type { Channel } from '../channel/channel.ts';
import { LINK_LIMITS } from '../channel/limits.ts';
import { newsOfList } from './peripheral-reports.ts';
import { keepCopy, keptCopy, withChanges, type ThingsCopy } from './thing-copies.ts';

const MAX_DIGEST_BYTES = 32;
/** Of answers, once inflated. A few bytes from a device have them fetched, so they need a limit of their own. */
const FETCH_BYTES = { burst: LINK_LIMITS.replyBytes, perSecond: 16 * 1024 };
const MIN_FETCH_BYTES = 16 * 1024;
const RETRY_MS = 30_000;

type List = wire.PeripheralStatusListMsg;

function inflated(bytes: Uint8Array): Uint8Array {
  try {
    return inflateRawSync(bytes, { maxOutputLength: LINK_LIMITS.replyBytes });
  } catch (cause) {
    throw new ProtocolError(`a list cannot be inflated to at most ${LINK_LIMITS.replyBytes} bytes`, {
      cause,
    });
  }
}

const digestOf = ({ thingsDigest }: List): Buffer => Buffer.from(thingsDigest.slice(0, MAX_DIGEST_BYTES));

/** One session's lists of peripherals. A list has only a digest of the device's things, whose changes are then fetched. */
export class PeripheralLists {
  readonly #channel: Channel;
  readonly #device: string;
  readonly #onNews: (news: PeripheralNews) => void;
  readonly #pace = new TokenBucket(FETCH_BYTES);
  #copy: ThingsCopy;
  /** The latest that the device has given. Empty while it has no things, or does not know them yet. */
  #digest: Buffer = Buffer.alloc(0);
  /** What the latest list had beside its things. */
  #pluggedIn: Discovered[] = [];
  #isFetching = false;
  #deletions = 0;

  constructor(channel: Channel, device: string, onNews: (news: PeripheralNews) => void) {
    this.#channel = channel;
    this.#device = device;
    this.#onNews = onNews;
    this.#copy = keptCopy(device);
  }

  ask(onList: (news: PeripheralNews) => void): Promise<void> {
    return this.#call({}, (list) => onList(this.#take(list)));
  }

  takeUnasked(body: Uint8Array): void {
    this.#onNews(this.#take(decodeBody(wire.PeripheralStatusListMsg, body)));
  }

  /** The device may forget the Peripheral's thing, so none counts as discovered until it has said which are left. */
  async delete(name: string): Promise<void> {
    // One at a time: a list of names may not fit a small device's packet.
    const payload = encodeBody(wire.PeripheralDeleteCmd, { peripheralNames: [name] });
    const call = (onReply: (body: Uint8Array) => void): Promise<void> =>
      this.#channel.call(
        { kind: CmdKind.PERIPHERAL_DELETE, payload },
        MsgKind.PERIPHERAL_STATUS_LIST,
        onReply,
      );
    if (this.#digest.length === 0) return call(() => {});
    this.#deletions++;
    this.#onNews({ reports: [], discovered: [], hasFoundNone: true });
    try {
      await call((body) => this.takeUnasked(body));
    } finally {
      this.#deletions--;
      this.#onNews({ reports: [], ...this.#found() });
    }
  }

  get #isBehind(): boolean {
    return this.#digest.length > 0 && !this.#digest.equals(this.#copy.digest);
  }

  #call(
    request: wire.PeripheralListCmd.$Properties,
    onList: (list: List, bytes: number) => void,
  ): Promise<void> {
    // A device that takes no slices has no long list, and is sent what it always was.
    const takesDeflated = this.#channel.can('slices') || undefined;
    const payload = encodeBody(wire.PeripheralListCmd, { ...request, takesDeflated });
    const command = { kind: CmdKind.PERIPHERAL_LIST, payload };
    return this.#channel.call(command, MsgKind.PERIPHERAL_STATUS_LIST, (body) => {
      const outer = decodeBody(wire.PeripheralStatusListMsg, body);
      if (outer.deflated.length === 0) return onList(outer, body.length);
      const inner = inflated(outer.deflated);
      onList(decodeBody(wire.PeripheralStatusListMsg, inner), inner.length);
    });
  }

  #take(list: List): PeripheralNews {
    const news = newsOfList(list);
    this.#digest = digestOf(list);
    this.#pluggedIn = news.discovered;
    if (this.#isBehind && !this.#isFetching) this.#fetch();
    return { ...news, ...this.#found() };
  }

  #found(): Omit<PeripheralNews, 'reports'> {
    // What is plugged in comes again with the changes.
    if (this.#isBehind || this.#deletions > 0) return { discovered: [] };
    if (this.#digest.length === 0) return { discovered: this.#pluggedIn };
    const discovered = [...this.#pluggedIn, ...[...this.#copy.things.values()].map(({ found }) => found)];
    return { discovered, hasFoundNone: discovered.length === 0 };
  }

  #fetch(): void {
    this.#isFetching = this.#channel.isOpen && this.#isBehind;
    if (!this.#isFetching) return;
    const base = this.#copy;
    let waitMs = RETRY_MS;
    const onChanges = (list: List, bytes: number): void => {
      if (!list.things) throw new ProtocolError('it was asked for its things, and gave none');
      this.#copy = withChanges(base, list.things, digestOf(list));
      keepCopy(this.#device, this.#copy);
      waitMs = this.#pace.spend(Math.max(bytes, MIN_FETCH_BYTES));
      this.#onNews(this.#take(list));
    };
    const goOn = (): void => void setTimeout(() => this.#fetch(), waitMs).unref();
    this.#call({ thingsSince: base.digest }, onChanges).then(goOn, goOn);
  }
}
