import { createHash, timingSafeEqual } from 'node:crypto';
import { KeyedMutex } from '../protocol/keyed-mutex.ts';
import { matchingHash } from './passwords.ts';

const isSlow = (hash: string): boolean => hash.startsWith('scrypt:');

/**
 * Checks passwords so that guesses at one device cannot keep others out. Slow hashes are computed one at a time,
 * with devices taking turns, and never again for a hash whose password we have seen.
 */
export class PasswordChecks {
  /** By device, then by slow hash: the fast hash of the password that fitted. */
  readonly #known = new Map<string, Map<string, Buffer>>();
  readonly #ofEachDevice = new KeyedMutex();
  readonly #amongDevices = new KeyedMutex();

  /** The hash that the password fits, if any. `isWanted` turns false when the client has left. */
  async matching(
    device: string,
    password: Buffer,
    hashes: string[],
    isWanted: () => boolean,
  ): Promise<string | undefined> {
    const fast = await matchingHash(
      password,
      hashes.filter((hash) => !isSlow(hash)),
    );
    const digest = createHash('sha256').update(password).digest();
    const known = (hash: string): Buffer | undefined => this.#known.get(device)?.get(hash);
    const remembered = (): string | undefined =>
      hashes.find((hash) => known(hash) && timingSafeEqual(known(hash) as Buffer, digest));
    const unseen = (): string[] => hashes.filter((hash) => isSlow(hash) && !known(hash));
    if ((fast ?? remembered()) || unseen().length === 0) return fast ?? remembered();
    const check = async (): Promise<string | undefined> => {
      const hash = remembered() ?? (isWanted() ? await matchingHash(password, unseen()) : undefined);
      const current = [...(this.#known.get(device) ?? [])].filter(([each]) => hashes.includes(each));
      if (hash) this.#known.set(device, new Map(current).set(hash, digest));
      return hash;
    };
    return this.#ofEachDevice.take(() => this.#amongDevices.take(check), device);
  }

  forget(device: string): void {
    this.#known.delete(device);
  }
}
