import { createPrivateKey, generateKeyPairSync, X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { wire } from '../../src/protocol/envelope.ts';
import { writeDurably } from '../state/durable-file.ts';

const IDENTITY_FILE = 'identity.json';

export interface Enrolled {
  url: string;
  /** The token that it joined with, which never lets it join again. Its secret is not kept. */
  tokenId: string;
  key: string;
  device: string;
  topicNamespace: string;
  certificate: string;
  authority: string;
}

/** `<state>/identity.json`. Keys, certificates and the CA are PEM. */
interface Stored {
  version: 1;
  /** Stored before it is shown to the gateway, so that a join that breaks off goes on with the same one. */
  joiningKey?: string;
  enrolled?: Enrolled;
}

/** The device's key and certificate on disk. */
export class IdentityFile {
  readonly #path: string;
  #stored: Stored;

  /** Throws if there is one that cannot be read. It is never overwritten then. */
  constructor(stateDirectory: string) {
    this.#path = join(stateDirectory, IDENTITY_FILE);
    this.#stored = existsSync(this.#path) ? this.#read() : { version: 1 };
  }

  get enrolled(): Enrolled | undefined {
    return this.#stored.enrolled;
  }

  joiningKey(): string {
    const made = (): string =>
      generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
        type: 'pkcs8',
        format: 'pem',
      }) as string;
    const joiningKey = this.#stored.joiningKey ?? made();
    if (!this.#stored.joiningKey) this.#write({ ...this.#stored, joiningKey });
    return joiningKey;
  }

  /** Throws, and changes nothing, unless the certificate is for the key and from the CA. */
  store(own: Pick<Enrolled, 'url' | 'tokenId' | 'key'>, given: wire.DeviceIdentity): void {
    const { device, topicNamespace, certificate, authority } = given;
    const parsed = new X509Certificate(certificate);
    if (
      !parsed.checkPrivateKey(createPrivateKey(own.key)) ||
      !parsed.verify(new X509Certificate(authority).publicKey)
    )
      throw new Error('the gateway sent a certificate that does not fit');
    const enrolled = {
      url: own.url,
      tokenId: own.tokenId,
      key: own.key,
      device,
      topicNamespace,
      certificate,
      authority,
    };
    const { joiningKey } = this.#stored;
    // First in memory: a device whose disk is full must still be able to log in.
    this.#stored = { version: 1, enrolled, joiningKey: joiningKey === own.key ? undefined : joiningKey };
    this.#write(this.#stored);
  }

  moveTo(url: string): void {
    const { enrolled } = this.#stored;
    if (enrolled && enrolled.url !== url)
      this.#write((this.#stored = { ...this.#stored, enrolled: { ...enrolled, url } }));
  }

  #write(stored: Stored): void {
    writeDurably(this.#path, JSON.stringify(stored, undefined, 2));
    this.#stored = stored;
  }

  #read(): Stored {
    let stored: Stored | undefined;
    try {
      stored = JSON.parse(readFileSync(this.#path, 'utf8')) as Stored;
      if (stored.version === 1) createPrivateKey(stored.enrolled?.key ?? stored.joiningKey ?? '');
    } catch (error) {
      // The parser's own message would quote the key.
      const why = (error as NodeJS.ErrnoException).syscall
        ? `cannot be read (${(error as NodeJS.ErrnoException).code})`
        : 'is damaged';
      throw new Error(`${this.#path} ${why}; restore it, or remove it and join with a new token`);
    }
    if (stored.version !== 1) throw new Error(`${this.#path} is from a later agent; upgrade this one`);
    return stored;
  }
}
