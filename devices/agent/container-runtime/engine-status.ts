import { encodeBody, MsgKind, NO_BYTES, wire } from '../../../src/protocol/envelope.ts';
import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import type { Message } from '../../client/device.ts';
import type { EngineClient } from '../engine/client.ts';
import { listImages } from '../engine/images.ts';
import { diskSpace } from '../../system/system-info.ts';
import { EngineLimits, type LimitSupport } from './engine-limits.ts';
import { PAUSE_REPOSITORY } from './pause-image.ts';

/** As a kubelet lists them. */
const MAX = { images: 50, names: 5 };

interface Info extends LimitSupport {
  ServerVersion: string;
  DockerRootDir: string;
}

/** What the agent says about its engine. */
export class EngineStatus {
  readonly limits = new EngineLimits();
  readonly #client: EngineClient;
  #info: Info | undefined;
  #problem = 'the container engine has not answered yet';
  #images = NO_BYTES;

  constructor(client: EngineClient) {
    this.#client = client;
  }

  get isUp(): boolean {
    return this.#problem === '';
  }

  get status(): wire.EngineStatus.$Properties {
    return {
      version: this.#info && `${this.#client.isPodman ? 'podman' : 'docker'}://${this.#info.ServerVersion}`,
      problem: this.#problem,
      imagesHash: this.#images.length > 0 ? Buffer.from(shortHash(this.#images), 'hex') : undefined,
      ...this.limits.status,
    };
  }

  /** The answer to IMAGE_LIST. */
  get images(): Message {
    return { kind: MsgKind.IMAGES, payload: this.#images };
  }

  /** How full the disk that holds the images is, from 0 to 1. */
  fullness(): number {
    const { total, available } = diskSpace(this.#info?.DockerRootDir ?? '');
    return total > 0 ? 1 - available / total : 0;
  }

  async check({ withImages }: { withImages: boolean }): Promise<void> {
    try {
      await this.#client.ping();
      if (!this.isUp) {
        this.#info = await this.#client.call<Info>({ path: '/info' });
        await this.limits.read(this.#client, this.#info);
      }
      if (!this.isUp || withImages) await this.#listImages();
      this.#problem = '';
    } catch (error) {
      this.#problem = (error as Error).message;
    }
  }

  async #listImages(): Promise<void> {
    const isShown = (name: string): boolean =>
      !name.startsWith('<none>') && !name.startsWith(PAUSE_REPOSITORY);
    const images = (await listImages(this.#client))
      .sort((a, b) => b.Size - a.Size || a.Id.localeCompare(b.Id))
      .map(({ RepoTags, RepoDigests, Size }) => ({
        names: [RepoTags, RepoDigests]
          .flatMap((names) => names?.toSorted() ?? [])
          .filter(isShown)
          .slice(0, MAX.names),
        sizeBytes: Size,
      }))
      .filter(({ names }) => names.length > 0);
    this.#images = encodeBody(wire.ImagesMsg, { images: images.slice(0, MAX.images) });
  }
}
