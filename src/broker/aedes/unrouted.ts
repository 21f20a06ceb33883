import { Aedes, type AedesOptions, type PublishPacket, type Subscription } from 'aedes';

type Done = () => void;

/** All the private fields of the broker that we change. */
interface PrivateFields {
  maxTopicLevels: number;
  persistence: { createRetainedStreamCombi(): { pipe(): void } };
}

/** aedes keeps this one in the place of all that a client subscribes to. It is no valid filter, and matches no topic. */
export const ANY_SUBSCRIPTION: Subscription = { topic: '\0/#', qos: 0 };

/**
 * aedes without its emitter and its retained messages. Those are shared by all clients, so each message would cost a
 * step for every login that subscribes to `#`.
 */
export class UnroutedAedes extends Aedes {
  constructor(options: AedesOptions) {
    super(options);
    // Its limit of 100 guards a matcher that no topic reaches any more.
    (this as unknown as PrivateFields).maxTopicLevels = Infinity;
  }

  override async listen(): Promise<void> {
    await super.listen();
    (this as unknown as PrivateFields).persistence.createRetainedStreamCombi = () => ({ pipe() {} });
  }

  /** aedes calls it with or without a client. */
  override publish(_packet: PublishPacket, clientOrDone: unknown, done = clientOrDone as Done): void {
    done();
  }

  /** At once, so that a subscription holds for the very next packet. */
  override subscribe(_topic: string, _deliver: unknown, done: Done): void {
    done();
  }

  /** Only for a client that closes. What was published to it just before is still written. */
  override unsubscribe(_topic: string, _deliver: unknown, done: Done): void {
    setImmediate(done);
  }
}
