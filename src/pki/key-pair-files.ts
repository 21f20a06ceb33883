import { createPrivateKey } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { readTextFile } from '../formats/text-file.ts';
import { MIN_RSA_BITS, type KeyPair } from './signer.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';

const CHECK_MS = 2000;

function isWeak(key: string): boolean {
  try {
    return (createPrivateKey(key).asymmetricKeyDetails?.modulusLength ?? Infinity) < MIN_RSA_BITS;
  } catch {
    // No key at all, which has its own message.
    return false;
  }
}

/** A certificate and key that the operator supplies, and may replace at any time. */
export class KeyPairFiles {
  pair: KeyPair;
  readonly #flag: string;
  readonly #files: KeyPair;

  /** Undefined if neither flag was given. Throws if they cannot be used. */
  static open(flag: string, cert: string | undefined, key: string | undefined): KeyPairFiles | undefined {
    if (!cert && !key) return undefined;
    if (!cert || !key) throw new Error(`${flag}-cert and ${flag}-key go together; pass both`);
    return new KeyPairFiles(flag, { cert, key });
  }

  private constructor(flag: string, files: KeyPair) {
    this.#flag = flag;
    this.#files = files;
    this.pair = this.#checked(this.#read());
  }

  /** Passes on each new pair. While the files do not make one, as halfway through a renewal, the last one stays. */
  following(use: (pair: KeyPair) => void, log: Logger): { run(signal: AbortSignal): Promise<void> } {
    let lastProblem = '';
    const look = (): void => {
      try {
        const pair = this.#read();
        if (pair.cert === this.pair.cert && pair.key === this.pair.key) return;
        use((this.pair = this.#checked(pair)));
        log.info({ file: this.#files.cert }, 'serving a new supplied certificate');
      } catch (error) {
        if (messageOf(error) !== lastProblem)
          log.warn({ error: messageOf(error) }, 'keeping the last supplied certificate');
        lastProblem = messageOf(error);
      }
    };
    return {
      async run(signal) {
        while (await sleep(CHECK_MS, true, { signal }).catch(() => false)) look();
      },
    };
  }

  #read(): KeyPair {
    return {
      cert: readTextFile(this.#files.cert, `${this.#flag}-cert`),
      key: readTextFile(this.#files.key, `${this.#flag}-key`),
    };
  }

  #checked(pair: KeyPair): KeyPair {
    // Node.js 20 would serve it, to agents on later versions that refuse it.
    if (isWeak(pair.key))
      throw new Error(`${this.#flag}-key is too short; an RSA key needs at least ${MIN_RSA_BITS} bits`);
    try {
      if (!pair.cert.trim() || !pair.key.trim()) throw new Error('a file is empty');
      createSecureContext(pair);
      return pair;
    } catch (cause) {
      const problem = (cause as { reason?: string }).reason ?? messageOf(cause);
      const flags = `${this.#flag}-cert and ${this.#flag}-key`;
      throw new Error(`${flags} must be a PEM certificate and its unencrypted key (${problem})`, { cause });
    }
  }
}
