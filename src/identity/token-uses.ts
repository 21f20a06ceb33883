import type { KubeClient } from '../kube/client.ts';
import { mergeConditions, truth } from '../kube/conditions.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { KeyedMutex } from '../protocol/keyed-mutex.ts';
import type { JoinToken } from '../resources/join-token.ts';
import type { Records } from './records.ts';

/** Joins that broke off and never came back are forgotten beyond this. Their uses stay spent. */
const MAX_JOINING = 64;

type Joining = NonNullable<NonNullable<JoinToken['status']>['joining']>;
type Change = (
  token: JoinToken,
  used: number,
  joining: Joining,
) => { used: number; joining: Joining } | undefined;

/** The token's refusal. Asking again will not help. */
export class TokenRefused extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const unknownToken = (): TokenRefused =>
  new TokenRefused(
    'UnknownToken',
    'the gateway does not know this token; it may have been deleted, or be for a namespace that it does not serve',
  );

export const USED_UP = 'TokenUsedUp';

export const usedUp = ({ spec: { uses } }: JoinToken): TokenRefused =>
  new TokenRefused(USED_UP, `the token has had its ${uses === 1 ? 'one use' : `${uses} uses`}`);

/** Counts a token's uses in its status, by guarded writes, so that the count holds across replicas and races. */
export class TokenUses {
  readonly #client: KubeClient;
  readonly #records: Records;
  /** Our own writes to one token take turns rather than conflict. */
  readonly #mutex = new KeyedMutex();

  constructor(client: KubeClient, records: Records) {
    this.#client = client;
    this.#records = records;
  }

  /**
   * Spends a use on the key, unless it has one that is not complete, and resolves to the device name that goes
   * with it. `choose` is given the name so far, if any, and those that other keys are about to take.
   */
  async claim(
    token: JoinToken,
    key: string,
    choose: (ownName: string | undefined, reserved: string[]) => string,
  ): Promise<string> {
    let device = '';
    await this.#change(token, (latest, used, joining) => {
      const ownName = joining.find((each) => each.key === key)?.device;
      const others = joining.filter((each) => each.key !== key);
      if (!ownName && used >= latest.spec.uses) throw usedUp(latest);
      device = choose(
        ownName,
        others.map((each) => each.device),
      );
      if (device === ownName) return undefined;
      return { used: ownName ? used : used + 1, joining: [...others, { key, device }].slice(-MAX_JOINING) };
    });
    return device;
  }

  /** From now on the key would need another use. */
  complete(token: JoinToken, key: string): Promise<void> {
    return this.#change(token, (_, used, joining) => {
      const others = joining.filter((each) => each.key !== key);
      return others.length < joining.length ? { used, joining: others } : undefined;
    });
  }

  /** Has its status show the uses that it had before it was deleted and made again. */
  recount(token: JoinToken): Promise<void> {
    return this.#change(token, (latest, used, joining) =>
      latest.status?.used === used ? undefined : { used, joining },
    );
  }

  #change(token: JoinToken, change: Change): Promise<void> {
    return this.#mutex.take(() => this.#write(token, change), keyOf(token));
  }

  async #write({ metadata, spec }: JoinToken, change: Change): Promise<void> {
    for (;;) {
      const token = await ignoring([NOT_FOUND], this.#client.get<JoinToken>(pathOf('jointokens', metadata)));
      if (token?.spec.secretHash !== spec.secretHash) throw unknownToken();
      const next = change(token, this.#records.usesOf(token), token.status?.joining ?? []);
      if (!next) return;
      const spent = {
        type: 'UsedUp',
        status: truth(next.used >= token.spec.uses),
        reason: 'Counted',
        message: `${next.used} of ${token.spec.uses} uses are spent`,
      };
      const conditions = mergeConditions(token.status?.conditions, [spent]);
      const status = { ...next, conditions, observedGeneration: token.metadata.generation };
      if (
        await ignoring(
          [CONFLICT],
          this.#client.replace(pathOf('jointokens', metadata, 'status'), { ...token, status }),
        )
      )
        return;
    }
  }
}
