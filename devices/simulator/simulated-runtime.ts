import { MemoryLog } from '../../src/logs/memory-log.ts';
import type { Target } from '../agent/pods/actions.ts';
import type { Ending, Instance, RunId, Runtime, Start } from '../agent/pods/runtime.ts';
import { CommandError } from '../client/device.ts';
import { actOut, actOutCheck, actOutOn, SIGNAL_CODES } from './simulated-job.ts';

const LOG_BYTES = 16 * 1024;

/** Every port of a simulated device answers, so that no probe reaches the simulator's machine. */
export const SIMULATED_TARGET: Target = { check: actOutCheck, isSimulated: true };

const unsupported = (what: string): Promise<never> =>
  Promise.reject(new CommandError(`a simulated device has no ${what}`));

/** Lets the agent's own pod logic run containers that are only acted out. */
export class SimulatedRuntime implements Runtime {
  /** By pod UID and container: its last two runs. */
  readonly #logs = new Map<string, Map<string, MemoryLog>>();
  readonly #onStart: (command: string[]) => void;

  constructor(onStart: (command: string[]) => void) {
    this.#onStart = onStart;
  }

  async start({ id, container: { command }, record }: Start): Promise<Instance> {
    record({});
    this.#onStart(command);
    const log = new MemoryLog(LOG_BYTES);
    const stopping = new AbortController();
    const logs = this.#logs.get(id.podUid) ?? new Map<string, MemoryLog>();
    this.#logs.set(id.podUid, logs.set(`${id.container}/${id.run}`, log));
    logs.delete(`${id.container}/${id.run - 2}`);
    const ended = actOut(command, (line) => log.append(line), stopping.signal).then((exitCode): Ending => {
      log.finish();
      return { kind: 'exited', exitCode, at: Date.now() };
    });
    return {
      ...SIMULATED_TARGET,
      ended,
      signal: (signal) => stopping.abort(SIGNAL_CODES[signal]),
      exec: (words, _, stream) => actOutOn(stream, words),
      attach: () => unsupported('process to attach to'),
      release: () => stopping.abort(),
    };
  }

  log({ podUid, container, run }: RunId): MemoryLog {
    return this.#logs.get(podUid)?.get(`${container}/${run}`) ?? new MemoryLog(0).finish();
  }

  async remove(podUid: string): Promise<void> {
    this.#logs.delete(podUid);
  }

  adopt(): never {
    throw new Error('a simulated device keeps nothing for a later one to adopt');
  }

  dialLoopback(): Promise<never> {
    return unsupported('ports');
  }

  addressesOf(): undefined {}

  addPod(): void {}

  update(): void {}

  retire(): void {}
}
