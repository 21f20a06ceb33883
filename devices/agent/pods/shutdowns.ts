import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeDurably } from '../../state/durable-file.ts';
import { bootId, readSystemFile } from '../../system/system-info.ts';
import type { Timestamp } from './pod-record.ts';
import type { Exit, Instance } from './runtime.ts';
import {
  fellInShutdown,
  fellInSweep,
  showsSignal,
  SHUTDOWN_MS,
  SPREAD_MS,
  type ShutdownSigns,
  type SuspectExit,
} from './shutdown-verdict.ts';
import { ShutdownWitness } from './shutdown-witness.ts';

/** How long after a job's signal the agent's own may come, if both are a shutdown's. */
const LAG_MS = { ofSweep: 1000, ofEngine: 5000 };
/** A container that succeeds within this time waits for the first look at the engine only. */
const BRIEF_RUN_MS = 100;
const LOOK_MS = 500;
const ASK_MS = 5000;
const SYSTEMD_STATES = ['initializing', 'starting', 'running', 'degraded', 'maintenance', 'stopping'];

/** Undefined where systemd does not run the machine. */
function systemState(): Promise<string | undefined> {
  return new Promise((resolve) => {
    execFile('systemctl', ['is-system-running'], { timeout: ASK_MS }, (_, stdout) =>
      resolve(SYSTEMD_STATES.find((state) => state === stdout.trim())),
    );
  });
}

/** Gives a shutdown that has begun with the engine's containers the time to reach the agent. */
async function outlastEngineStop(instance: Instance, { exitCode, ranMs = Infinity }: Exit): Promise<void> {
  const giveUpAt = performance.now() + SHUTDOWN_MS;
  let calmAt = performance.now() + (exitCode === 0 && ranMs < BRIEF_RUN_MS ? LOOK_MS : LAG_MS.ofSweep);
  while (performance.now() < Math.min(calmAt, giveUpAt)) {
    await sleep(LOOK_MS, undefined, { ref: false });
    if (await instance.isEngineStopping?.()) calmAt = performance.now() + LAG_MS.ofEngine;
  }
}

/**
 * How long a sweep that has ended this process may still need to reach the agent. A sweep lists the processes
 * first, so one that has hit a young process is a quick one.
 */
function sweepLagMs(exit: SuspectExit): number {
  if (showsSignal(exit)) return LAG_MS.ofSweep;
  return exit.exitCode === 0 ? Math.min(Math.abs(exit.at - exit.beganAt), SPREAD_MS) : SPREAD_MS;
}

/**
 * Tells a job's own exit from one that a shutdown caused. A stop of the agent looks the same whether or not
 * the machine follows, so it is only noted, in `<state>/shutdowns`, and the boot id decides afterwards.
 * A disk that takes no note leaves fewer signs, and stops nothing.
 */
export class Shutdowns {
  readonly #directory: string;
  readonly #witness: ShutdownWitness;

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, 'shutdowns');
    this.#witness = new ShutdownWitness(join(this.#directory, 'witness'), this.#fileOf(bootId(), 'swept'));
  }

  /** Removes the signs of all boots but these and the present one, and an earlier agent's witness. */
  keepOnly(bootIds: string[]): void {
    const kept = [bootId(), ...bootIds, ...(this.#witness.isPosted ? ['witness'] : [])];
    try {
      for (const name of readdirSync(this.#directory))
        if (!kept.includes(name.split('.')[0] ?? '')) rmSync(join(this.#directory, name));
    } catch {
      // There are none yet, or the disk is read-only.
    }
  }

  /** A job must wait for this before it starts, or a shutdown in its first moments would leave no sign. */
  async watch(): Promise<void> {
    try {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      await this.#witness.post();
    } catch {
      // The next job tries again.
    }
  }

  /** The agent is stopping. That is on the medium before this first yields. */
  async close({ leavesJobs }: { leavesJobs: boolean }): Promise<void> {
    const at = Date.now();
    const store = (isGoingDown: boolean): void =>
      writeDurably(this.#fileOf(bootId(), 'json'), JSON.stringify({ version: 1, stop: { at, isGoingDown } }));
    try {
      if (leavesJobs) store(false);
      else this.#witness.dismiss();
      if (leavesJobs && (await systemState()) === 'stopping') store(true);
    } catch {
      // The witness and the supervisors may still leave theirs.
    }
    await this.#witness.leave();
  }

  /** If the machine is going down, the agent may be stopped before this settles; the next one asks again. */
  async haveCaused(exit: Exit, began: Timestamp, instance: Instance): Promise<boolean> {
    const suspect = { ...exit, beganAt: began.clockMs };
    if (began.bootId !== bootId()) return fellInShutdown(this.#signsOf(began.bootId), suspect);
    // Such a process may itself have asked for the reboot.
    const hasSucceededUnsignalled = exit.wasSignalled === false && exit.exitCode === 0;
    const state = hasSucceededUnsignalled ? undefined : await systemState();
    if (state === 'stopping') return true;
    if (exit.wasSignalled !== undefined) await sleep(sweepLagMs(suspect), undefined, { ref: false });
    else if (state === undefined) await outlastEngineStop(instance, exit);
    return fellInSweep(this.#signsOf(bootId()), suspect);
  }

  #fileOf(boot: string, kind: 'json' | 'swept'): string {
    return join(this.#directory, `${boot}.${kind}`);
  }

  #signsOf(boot: string): ShutdownSigns {
    const swept = this.#fileOf(boot, 'swept');
    const sweptAt = existsSync(swept) ? statSync(swept).mtimeMs : undefined;
    try {
      return {
        stop: (JSON.parse(readSystemFile(this.#fileOf(boot, 'json'))) as ShutdownSigns).stop,
        sweptAt,
      };
    } catch {
      return { sweptAt };
    }
  }
}
