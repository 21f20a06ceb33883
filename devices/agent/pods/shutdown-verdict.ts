/** From a shutdown's first signal to its last. systemd waits 90 s for each unit in a chain. */
export const SHUTDOWN_MS = 300_000;
/** Signals that are sent to every process do not all arrive, or get noted, at one instant. */
export const SPREAD_MS = 250;
/** What a shell makes of SIGKILL and of SIGTERM. */
const SIGNAL_CODES = [137, 143];

/** What is known of how one boot ended. Times are by the device's clock. */
export interface ShutdownSigns {
  /** When the agent was last told to stop, and whether the service manager then said that the machine was stopping. */
  stop?: { at: number; isGoingDown: boolean };
  /** When every process got SIGTERM. */
  sweptAt?: number;
}

export interface SuspectExit {
  beganAt: number;
  at: number;
  exitCode: number;
  /** Whether SIGTERM reached what supervised it. An engine cannot say. */
  wasSignalled?: boolean;
}

/** For a process. A sweep may reach it well before its supervisor. */
export function showsSignal({ wasSignalled, exitCode }: SuspectExit): boolean {
  return wasSignalled === true || SIGNAL_CODES.includes(exitCode);
}

function since({ stop, sweptAt }: ShutdownSigns, { beganAt, at }: SuspectExit): ShutdownSigns {
  const isNear = (time: number): boolean => time >= beganAt - SPREAD_MS && Math.abs(at - time) <= SHUTDOWN_MS;
  return {
    stop: stop && isNear(stop.at) ? stop : undefined,
    sweptAt: sweptAt !== undefined && isNear(sweptAt) ? sweptAt : undefined,
  };
}

/** For an exit that no agent saw before the machine went down. In doubt it was the shutdown's. */
export function fellInShutdown(signs: ShutdownSigns, exit: SuspectExit): boolean {
  const { stop, sweptAt } = since(signs, exit);
  if (exit.wasSignalled === undefined) return stop !== undefined || sweptAt !== undefined;
  if (sweptAt === undefined) return stop !== undefined || (exit.wasSignalled && signs.sweptAt === undefined);
  if (showsSignal(exit) || exit.at >= sweptAt - SPREAD_MS) return true;
  // It had no signal, but may have lost its network or a disk. A job that itself asks for the reboot ends with 0.
  return exit.exitCode !== 0 && stop?.isGoingDown === true && exit.at >= stop.at;
}

/** For an exit in this boot: all processes were ended though the kernel ran on, as in systemd's soft reboot. */
export function fellInSweep(signs: ShutdownSigns, exit: SuspectExit): boolean {
  const { stop, sweptAt } = since(signs, exit);
  if (exit.wasSignalled === undefined) return stop?.isGoingDown === true;
  return sweptAt !== undefined && (showsSignal(exit) || Math.abs(exit.at - sweptAt) <= SPREAD_MS);
}
