import { wire } from '../../../src/protocol/envelope.ts';
import { parseImageName, type ImageName } from '../../../src/protocol/image-name.ts';
import { restartDelayMs } from '../../../src/lifecycle/back-off.ts';
import { KeyedMutex } from '../../../src/protocol/keyed-mutex.ts';
import { EngineDown, type EngineClient } from '../engine/client.ts';
import { findImage, listImages, pullImage, type Image, type Pull } from '../engine/images.ts';
import { CannotStart, type Start } from '../pods/runtime.ts';
import type { PulledImages } from './pulled-images.ts';
import { unlessAborted } from '../../../src/protocol/unless-aborted.ts';

const { PullPolicy } = wire.ImageRun;
/** ErrImagePull shows for this long, and ImagePullBackOff for the rest of the wait. */
const ERROR_SHOWN_MS = 3000;
/** Progress is told after this long, and then at intervals that double. */
const FIRST_PROGRESS_MS = 5000;
const STALL_MS = 600_000;

/** A container's failed pulls. New logins or another image get a fresh start. */
export interface PullHistory {
  attempt?: string;
  failures?: number;
  retryAt?: number;
  error?: string;
}

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

/** Finds or pulls images by a kubelet's rules, and fails in its words. */
export class ImagePuller {
  readonly #client: EngineClient;
  readonly #pulled: PulledImages;
  /** By full name. Pods that want one image take turns, so that it crosses the link once. */
  readonly #mutex = new KeyedMutex();
  readonly #onPulled: () => void;

  constructor(client: EngineClient, pulled: PulledImages, onPulled: () => void) {
    this.#client = client;
    this.#pulled = pulled;
    this.#onPulled = onPulled;
  }

  /** Rejects with CannotStart or EngineDown. */
  async provide(start: Start, history: PullHistory): Promise<Image> {
    const { image } = start.container.oci;
    const name = parseImageName(image);
    if (!name) {
      const message = `Failed to apply default image tag "${image}": couldn't parse image name "${image}"`;
      throw new CannotStart(message, { reason: 'InvalidImageName', event: 'InspectFailed' });
    }
    const found = await unlessAborted(
      this.#mutex.take(() => this.#provide(name, start, history), name.full),
      start.signal,
    );
    this.#pulled.noteUse(found.Id);
    return found;
  }

  async #provide(name: ImageName, start: Start, history: PullHistory): Promise<Image> {
    const { image, pullPolicy } = start.container.oci;
    // A short name may also be that of an image that was built on the device.
    const local =
      (await findImage(this.#client, name.full)) ??
      (image.startsWith(name.registry) ? undefined : await findImage(this.#client, `localhost/${image}`));
    if (local && pullPolicy !== PullPolicy.ALWAYS) {
      start.note('Normal', 'Pulled', `Container image "${image}" already present on machine`);
      return local;
    }
    if (pullPolicy === PullPolicy.NEVER) {
      const message = `Container image "${image}" is not present with pull policy of Never`;
      throw new CannotStart(message, { reason: 'ErrImageNeverPull', event: 'ErrImageNeverPull' });
    }
    try {
      return await this.#pullWithBackOff(name, start, history);
    } catch (error) {
      // A device that is cut off restarts what it ran. A kubelet would wait for the registry.
      if (!(error instanceof CannotStart) || !local || imageIdOf(local) !== start.lastImageId) throw error;
      start.note('Warning', 'PullSkipped', `Image "${image}" cannot be pulled; running it as before`);
      return local;
    }
  }

  async #pullWithBackOff(name: ImageName, start: Start, history: PullHistory): Promise<Image> {
    const { image, logins } = start.container.oci;
    const attempt = JSON.stringify([image, logins]);
    if (history.attempt !== attempt) Object.assign(history, { attempt, failures: 0, retryAt: 0 });
    const retryMs = (history.retryAt ?? 0) - performance.now();
    if (retryMs > 0) {
      start.note('Normal', 'BackOff', `Back-off pulling image "${image}"`);
      const message = `Back-off pulling image "${image}": ErrImagePull: ${history.error}`;
      throw new CannotStart(message, { reason: 'ImagePullBackOff', retryMs });
    }
    try {
      const pulled = await this.#pull(name, start);
      history.failures = 0;
      return pulled;
    } catch (error) {
      if (error instanceof EngineDown || start.signal.aborted) throw error;
      history.error = (error as Error).message;
      history.failures = (history.failures ?? 0) + 1;
      history.retryAt = performance.now() + restartDelayMs(history.failures);
      start.note('Warning', 'Failed', `Failed to pull image "${image}": ${history.error}`);
      throw new CannotStart(history.error, { reason: 'ErrImagePull', retryMs: ERROR_SHOWN_MS });
    }
  }

  async #pull(name: ImageName, { container, signal, note }: Start): Promise<Image> {
    const { image, logins } = container.oci;
    const before = await listImages(this.#client);
    const startedAt = performance.now();
    note('Normal', 'Pulling', `Pulling image "${image}"`);
    let tellAfterMs = FIRST_PROGRESS_MS;
    const onProgress: Pull['onProgress'] = (done, total) => {
      if (total === 0 || performance.now() - startedAt < tellAfterMs) return;
      tellAfterMs = 2 * (performance.now() - startedAt);
      note('Normal', 'Pulling', `Pulling image "${image}": ${megabytes(done)} of ${megabytes(total)}`);
    };
    let failure: unknown;
    for (const login of logins.length > 0 ? logins : [undefined]) {
      failure = await this.#attempt({ name, login, signal, onProgress }).catch((error: unknown) => error);
      if (!failure) break;
    }
    if (failure) throw failure;
    const pulled = await findImage(this.#client, name.full);
    if (!pulled) throw new Error('the pull broke off');
    this.#pulled.notePull(pulled.Id, name.full, before);
    this.#onPulled();
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(3);
    note(
      'Normal',
      'Pulled',
      `Successfully pulled image "${image}" in ${seconds}s. Image size: ${pulled.Size} bytes.`,
    );
    return pulled;
  }

  async #attempt(pull: Pull): Promise<void> {
    const ending = new AbortController();
    const end = (): void => ending.abort();
    const stall = setTimeout(end, STALL_MS);
    const onProgress: Pull['onProgress'] = (done, total) => {
      stall.refresh();
      pull.onProgress(done, total);
    };
    pull.signal.throwIfAborted();
    pull.signal.addEventListener('abort', end);
    try {
      await unlessAborted(
        pullImage(this.#client, { ...pull, signal: ending.signal, onProgress }),
        ending.signal,
      );
    } catch (cause) {
      throw ending.signal.aborted
        ? new Error(`no progress for ${STALL_MS / 60_000} minutes`, { cause })
        : cause;
    } finally {
      clearTimeout(stall);
      pull.signal.removeEventListener('abort', end);
    }
  }
}

/** As a kubelet shows it in a container's status. */
export function imageIdOf({ RepoDigests, Id }: Image): string {
  return RepoDigests?.toSorted()[0] ?? Id;
}
