import { KeyedMutex } from '../../../src/protocol/keyed-mutex.ts';
import { BadRequest, NoAnswer, type Connection } from './driver-kit/driver.ts';

/** One open connection, which enforces the driver interface: calls run one at a time, and none takes too long. */
export class DriverSession {
  #connection: Connection | undefined;
  #failure: Error | undefined;
  readonly #mutex = new KeyedMutex();
  readonly #timeoutMs: number;

  constructor(open: () => Promise<Connection>, timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
    const opening = async (): Promise<void> => {
      this.#connection = await open();
      if (this.#failure) this.#connection.close();
    };
    this.#mutex.take(() => this.#inTime(opening())).catch((error: Error) => this.close(error));
  }

  get isBroken(): boolean {
    return this.#failure !== undefined;
  }

  get deviceFile(): string | undefined {
    return this.#connection?.deviceFile;
  }

  get mayStartDeaf(): boolean {
    return this.#connection?.mayStartDeaf ?? false;
  }

  /** Any failure but a BadRequest or NoAnswer closes it, and is that of every later call. */
  use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#mutex.take(async () => {
      if (this.#failure) throw this.#failure;
      try {
        return await this.#inTime(work(this.#connection as Connection));
      } catch (error) {
        if (!(error instanceof BadRequest || error instanceof NoAnswer)) this.close(error as Error);
        throw error;
      }
    });
  }

  close(cause = new Error('it has been closed')): void {
    this.#failure ??= cause;
    this.#connection?.close();
  }

  #inTime<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      // A little later than the driver's own limit, whose words say more.
      const deadline = setTimeout(
        () => reject(new Error(`no answer within ${this.#timeoutMs / 1000} s`)),
        this.#timeoutMs + (this.#connection?.settleMs ?? 0) + 100,
      ).unref();
      work
        .then(resolve, reject)
        .finally(() => clearTimeout(deadline))
        .catch(() => {});
    });
  }
}
