import type { Cause } from '../../formats/cause.ts';
import { REPLACED } from '../connection.ts';
import type { TopicSpace } from '../topic-space.ts';
import type { Member } from './member.ts';
import { ReplayGuard } from './replay-guard.ts';
import { RetainedMessages } from './retained-messages.ts';
import { Space, type SpaceContext } from './space.ts';

/** The open space of each login on this replica. */
export class Spaces implements SpaceContext {
  readonly retained = new RetainedMessages();
  readonly replayGuard = new ReplayGuard();
  readonly #byDevice = new Map<string, Space>();
  readonly #opened: (space: TopicSpace) => void;

  constructor(opened: (space: TopicSpace) => void) {
    this.#opened = opened;
  }

  /** Gives the space that it has joined, or why it has not. */
  join(member: Member): Space | Cause {
    const { device, credential } = member.connection.identity;
    const current = this.#byDevice.get(device);
    // A session is reviewed by one credential, so all its clients must have shown that one.
    if (current && current.identity.credential !== credential) {
      if (current.hasNewerThan(member)) return REPLACED;
      current.close(REPLACED);
    }
    const space = current?.isOpen ? current : this.#open(member);
    return space.join(member) ?? space;
  }

  closed(space: Space): void {
    this.#byDevice.delete(space.identity.device);
  }

  forget(device: string): void {
    this.retained.forget(device);
    this.replayGuard.forget(device);
  }

  closeAll(cause: Cause): void {
    for (const space of this.#byDevice.values()) space.close(cause);
  }

  #open(member: Member): Space {
    const space = new Space(member, this);
    this.#byDevice.set(space.identity.device, space);
    this.#opened(space);
    return space;
  }
}
