import { messageOf } from './errors.ts';
import type { HostLink } from './link.ts';

/** However much else moves, an answer that takes this many times its silence will not come. */
const MAX_SILENCES = 4;

/** Why a signal has aborted, to complete "the reply did not come". */
export function abortCause({ reason }: AbortSignal): string {
  return messageOf(reason);
}

/** Aborts after so long in which the link makes no progress, or with one of the others. */
export function afterSilence(link: HostLink, ms: number, others: AbortSignal[]): AbortSignal {
  const controller = new AbortController();
  const abort = (reason: unknown): void => {
    clearInterval(timer);
    for (const other of others) other.removeEventListener('abort', follow);
    controller.abort(reason);
  };
  const follow = (): void => abort(others.find(({ aborted }) => aborted)?.reason);
  let { progress } = link;
  let silences = 0;
  const timer = setInterval(() => {
    silences++;
    if (link.progress === progress || silences === MAX_SILENCES)
      abort(new Error(`${(silences * ms) / 1000} s have passed`));
    progress = link.progress;
  }, ms).unref();
  for (const other of others) other.addEventListener('abort', follow);
  if (others.some(({ aborted }) => aborted)) follow();
  return controller.signal;
}

/** Conditions that are looked at again whenever something has happened. */
export class Waits {
  readonly #looks = new Set<() => void>();

  /** Resolves to the first result that is neither undefined nor false. Rejects with `failure` once a signal aborts. */
  until<T>(
    check: () => T | undefined | false,
    signals: AbortSignal[],
    failure: (cause: string) => Error,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const settle = <Outcome>(how: (outcome: Outcome) => void, outcome: Outcome): void => {
        this.#looks.delete(look);
        for (const signal of signals) signal.removeEventListener('abort', abort);
        how(outcome);
      };
      const aborted = (): AbortSignal | undefined => signals.find((signal) => signal.aborted);
      const abort = (): void => settle(reject, failure(abortCause(aborted() as AbortSignal)));
      const look = (): void => {
        try {
          const result = check();
          if (result !== undefined && result !== false) settle(resolve, result);
        } catch (error) {
          settle(reject, error);
        }
      };
      if (aborted()) return abort();
      this.#looks.add(look);
      for (const signal of signals) signal.addEventListener('abort', abort);
      look();
    });
  }

  poke(): void {
    for (const look of this.#looks) look();
  }
}
