import { decodeBody, encodeBody, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH, notAllowed, type AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import type { Message } from '../../client/device.ts';
import type { Target } from '../pods/actions.ts';
import { verdicts } from '../pods/probes.ts';
import { checkCommand } from '../../system/process.ts';

const { PASSING, FAILING, NOT_ALLOWED } = wire.HealthReport.Result.State;
const LOOPBACK = ['', 'localhost', '127.0.0.1', '::1'];
const MESSAGE_LENGTH = 256;

type Result = wire.HealthReport.Result.$Properties;

export interface HealthChecksOptions {
  allow: readonly AllowedFeature[];
  report: (message: Message) => void;
  /** By default the device itself. */
  target?: Target;
}

const HOST: Target = {
  address: '127.0.0.1',
  check: (command, signal) =>
    checkCommand({ command, env: { PATH: DEFAULT_PATH }, cwd: '/' }, signal).catch((error: Error) => ({
      // Unlike a pod's probe, a check whose program is missing has failed.
      exitCode: 1,
      output: error.message,
    })),
};

/** A check may do what the owner lets kubectl do. */
function objection(
  { http, tcp }: wire.Action.$Properties,
  allow: readonly AllowedFeature[],
): string | undefined {
  const dialled = http ?? tcp;
  if (allow.includes('exec')) return undefined;
  if (!dialled) return notAllowed('commands on the host', 'exec');
  if (!LOOPBACK.includes(dialled.host ?? '')) return notAllowed('checks of other hosts', 'exec');
  return allow.includes('port-forward') ? undefined : notAllowed('checks of its ports', 'port-forward');
}

/** Runs the operator's checks, with or without a link, and reports a result only when it changes. */
export class HealthChecks {
  readonly #options: HealthChecksOptions;
  readonly #running = new Map<string, { result: Result; stopping: AbortController }>();
  #hash: Uint8Array | undefined;

  constructor(options: HealthChecksOptions) {
    this.#options = options;
  }

  get status(): wire.HealthReport.$Properties | undefined {
    return (
      this.#hash && { hash: this.#hash, results: [...this.#running.values()].map(({ result }) => result) }
    );
  }

  /** A check that is unchanged runs on, and keeps its result. */
  put(body: Uint8Array): Message {
    const { hash, checks } = decodeBody(wire.HealthChecksCmd, body);
    const wanted = new Map(checks.map((check) => [JSON.stringify(check), check]));
    this.#hash = Uint8Array.from(hash);
    for (const [key, { stopping }] of this.#running) {
      if (wanted.delete(key)) continue;
      stopping.abort();
      this.#running.delete(key);
    }
    for (const [key, { name, probe }] of wanted) {
      const run = { result: { name }, stopping: new AbortController() };
      this.#running.set(key, run);
      void this.#follow(probe ?? {}, run.result, run.stopping.signal);
    }
    return this.#message;
  }

  close(): void {
    for (const { stopping } of this.#running.values()) stopping.abort();
  }

  get #message(): Message {
    return { kind: MsgKind.NODE_STATUS, payload: encodeBody(wire.NodeStatusMsg, { checks: this.status }) };
  }

  async #follow(probe: wire.Probe.$Properties, result: Result, signal: AbortSignal): Promise<void> {
    const { allow, report, target = HOST } = this.#options;
    let message = objection(probe.action ?? {}, allow);
    if (message) return void Object.assign(result, { state: NOT_ALLOWED, message });
    const onFailure = (problem: { message: string }): void => {
      message = problem.message.slice(0, MESSAGE_LENGTH);
    };
    for await (const passes of verdicts(probe, { target, startedAt: performance.now(), signal, onFailure })) {
      const state = passes ? PASSING : FAILING;
      if (state === result.state) continue;
      Object.assign(result, { state, message: passes ? '' : message });
      report(this.#message);
    }
  }
}
