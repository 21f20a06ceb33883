import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { writeDurably } from '../../state/durable-file.ts';
import type { EngineClient } from '../engine/client.ts';
import { findImage, removeImage, type ListedImage } from '../engine/images.ts';
import { readSystemFile } from '../../system/system-info.ts';

/** A kubelet's thresholds: the share of the disk that starts a clean-up, and the one that ends it. */
const FULL = { high: 0.85, low: 0.8 };
/** A use is stored no more often than this, to spare the flash. */
const USE_STEP_MS = 3_600_000;

interface Pulled {
  /** The names that we pulled it by. */
  names: string[];
  usedAt: number;
}

/** `<state>/images.json`. If it is lost, the images count as the owner's and stay. */
interface Stored {
  version: 1;
  images: Record<string, Pulled>;
}

function read(file: string): Stored['images'] {
  try {
    const { version, images } = JSON.parse(readSystemFile(file)) as Stored;
    return version === 1 ? images : {};
  } catch {
    return {};
  }
}

/** Docker leaves the default registry out of the names that it lists. */
const isSameName = (full: string, listed: string): boolean => full === listed || full.endsWith(`/${listed}`);

/** The images that this agent brought onto the device, by id. They are the only ones that it removes. */
export class PulledImages {
  readonly #file: string;
  readonly #images: Map<string, Pulled>;

  constructor(file: string) {
    this.#file = file;
    this.#images = new Map(Object.entries(read(file)));
  }

  /** `before` is what the engine had before the pull. */
  notePull(id: string, name: string, before: ListedImage[]): void {
    const known = this.#images.get(id);
    if (known ? known.names.includes(name) : before.some(({ Id }) => Id === id)) return;
    this.#images.set(id, { names: [...(known?.names ?? []), name], usedAt: Date.now() });
    this.#save();
  }

  noteUse(id: string): void {
    const known = this.#images.get(id);
    if (!known) return;
    const isNews = Date.now() - known.usedAt > USE_STEP_MS;
    known.usedAt = Date.now();
    if (isNews) this.#save();
  }

  /** While the disk is short, removes those that no pod needs, longest unused first. Resolves to their names. */
  async collect(
    client: EngineClient,
    fullness: () => number,
    isNeeded: (id: string) => Promise<boolean>,
  ): Promise<string[]> {
    const removed: string[] = [];
    const oldestFirst =
      fullness() > FULL.high ? [...this.#images].sort(([, a], [, b]) => a.usedAt - b.usedAt) : [];
    for (const [id, { names }] of oldestFirst) {
      if (fullness() <= FULL.low) break;
      const image = await findImage(client, id);
      const tags = image?.RepoTags ?? [];
      // One that the owner has named since is the owner's.
      const isOurs = image && tags.every((tag) => names.some((name) => isSameName(name, tag)));
      if (isOurs && ((await isNeeded(id)) || !(await this.#remove(client, [...tags.slice(1), id])))) continue;
      if (isOurs) removed.push(...names);
      this.#images.delete(id);
      this.#save();
    }
    return removed;
  }

  async #remove(client: EngineClient, names: string[]): Promise<boolean> {
    try {
      for (const name of names) await removeImage(client, name);
      return true;
    } catch {
      return false;
    }
  }

  #save(): void {
    try {
      mkdirSync(dirname(this.#file), { recursive: true });
      const stored: Stored = { version: 1, images: Object.fromEntries(this.#images) };
      writeDurably(this.#file, JSON.stringify(stored));
    } catch {
      // On a full disk, what is in memory still serves to make room.
    }
  }
}
