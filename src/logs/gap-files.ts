import { renameSync, rmSync, writeFileSync } from 'node:fs';
import type { Gap } from './log-source.ts';

/** The process runtime's logger writes these names too. */
const SUFFIX =
  /^\.lost\.(\d+)\.(disk|engine|gateway|tail|link)\.(\d+)\.(exact|least)\.(whole|cut)(?:\.(\d+))?$/;

function suffixOf({ position, cause, bytes, isExact, endsLine, messages }: Gap): string {
  const suffix = `.lost.${position}.${cause}.${bytes}.${isExact ? 'exact' : 'least'}.${endsLine ? 'whole' : 'cut'}`;
  return messages ? `${suffix}.${messages}` : suffix;
}

function gapIn(suffix: string): Gap[] {
  const [, position, cause, bytes, count, ending, messages = 0] = SUFFIX.exec(suffix) ?? [];
  if (!position) return [];
  return [
    {
      position: Number(position),
      cause: cause as Gap['cause'],
      bytes: Number(bytes),
      isExact: count === 'exact',
      endsLine: ending === 'whole',
      messages: Number(messages),
    },
  ];
}

function joined(earlier: Gap, later: Gap): Gap {
  return {
    ...later,
    bytes: earlier.bytes + later.bytes,
    isExact: earlier.isExact && later.isExact,
    messages: (earlier.messages ?? 0) + (later.messages ?? 0),
  };
}

/** A log's gaps. Each is the name of an empty file beside the log, since a full disk still takes that. */
export class GapFiles {
  readonly #logPath: string;
  /** Replaced at each change, so that a snapshot can keep it. */
  #gaps: readonly Gap[] = [];
  /** The file of each position. It is missing or behind while even that cannot be written. */
  readonly #files = new Map<number, string>();
  #isBehind = false;

  constructor(logPath: string) {
    this.#logPath = logPath;
  }

  get all(): readonly Gap[] {
    return this.#gaps;
  }

  /** For reading only. */
  copy(): GapFiles {
    const copy = new GapFiles(this.#logPath);
    copy.#gaps = this.#gaps;
    return copy;
  }

  /** Takes in the files whose names are the log's with these suffixes, and says whether any was news. */
  load(suffixes: string[]): boolean {
    const known = new Map(this.#gaps.map((gap) => [gap.position, gap]));
    const news = suffixes.flatMap(gapIn).filter((gap) => {
      if (gap.bytes <= (known.get(gap.position)?.bytes ?? -1)) return false;
      known.set(gap.position, gap);
      this.#files.set(gap.position, this.#logPath + suffixOf(gap));
      return true;
    });
    if (news.length > 0) this.#gaps = [...known.values()].sort((a, b) => a.position - b.position);
    return news.length > 0;
  }

  /** For a gap at the log's end. One that is there already grows by it. */
  add(gap: Gap): void {
    const last = this.#gaps.at(-1);
    if (last?.position === gap.position) this.#gaps = [...this.#gaps.slice(0, -1), joined(last, gap)];
    else this.#gaps = [...this.#gaps, gap];
    this.#isBehind = true;
    this.store();
  }

  /** Of the gaps in a part of the log that has been dropped, only the sum is still wanted. */
  mergeBefore(position: number): void {
    const dropped = this.#gaps.filter((gap) => gap.position < position);
    if (dropped.length < 2) return;
    this.#gaps = [dropped.reduce(joined), ...this.#gaps.slice(dropped.length)];
    this.#isBehind = true;
    this.store();
  }

  /** Brings the files up to date, if the disk allows. */
  store(): void {
    if (!this.#isBehind) return;
    try {
      const wanted = new Map(this.#gaps.map((gap) => [gap.position, this.#logPath + suffixOf(gap)]));
      for (const [position, file] of this.#files) {
        if (wanted.has(position)) continue;
        rmSync(file, { force: true });
        this.#files.delete(position);
      }
      for (const [position, file] of wanted) this.#name(position, file);
      this.#isBehind = false;
    } catch {
      // They are still in memory, and the next write tries again.
    }
  }

  #name(position: number, file: string): void {
    const present = this.#files.get(position);
    if (present === file) return;
    if (present) renameSync(present, file);
    else writeFileSync(file, '', { mode: 0o600 });
    this.#files.set(position, file);
  }
}
