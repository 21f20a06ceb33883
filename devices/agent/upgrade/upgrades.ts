import type { wire } from '../../../src/protocol/envelope.ts';
import { CommandError, type Stream } from '../../client/device.ts';
import { agentLog as log } from '../../client/log.ts';
import type { Bundles } from './bundles.ts';
import { launch } from './launch.ts';
import { probationOf } from './probation.ts';
import { BundleReceiver, RECEIVED_QUERY, type UpgradeRequest } from './receive.ts';
import { trialWitness, tryOut } from './trial.ts';

/** For the end of the stream to leave before the link closes. */
const FAREWELL_MS = 500;

/** What a running agent has to do with upgrades. */
export interface Upgrading {
  info(): Pick<wire.AgentInfo.$Properties, 'bundle' | 'rollback'>;
  serve(argv: string[], stream: Stream): Promise<void>;
  onHandshake?: () => void;
  /** It stops only for another to take its pods over. */
  isHandingOver(): boolean;
}

/** Runs this agent, and then any that an upgrade brings and that proves itself, until `signal` aborts. */
export async function runUpgradable(
  bundles: Bundles,
  run: (upgrading: Upgrading, signal: AbortSignal) => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  const onHandshake = trialWitness();
  let { rollback } = bundles;
  while (!signal.aborted) {
    const order = await runUntilRequested({ bundles, rollback, onHandshake }, run, signal);
    if (!order || signal.aborted) return;
    const { checksum, attempt, trialMs } = order;
    // It has taken an upgrade, so it is good enough to go back to.
    probationOf(bundles.own)?.pass();
    log.info('trying a new agent', { bundle: checksum });
    const reason =
      (await tryOut(bundles.fileOf(checksum), trialMs, signal)) ?? failureOf(() => bundles.adopt(order));
    if (!reason && !signal.aborted) await launch(bundles, { mayBeOwn: false });
    if (!reason) return;
    log.warn('the new agent failed; going on with this one', { reason });
    rollback = { attempt, reason };
    failureOf(() => bundles.reject({ attempt, reason }));
  }
}

function failureOf(write: () => void): string | undefined {
  try {
    write();
    return undefined;
  } catch (error) {
    return `the state directory cannot be written: ${(error as Error).message}`;
  }
}

async function runUntilRequested(
  {
    bundles,
    rollback,
    onHandshake,
  }: { bundles: Bundles } & Pick<Bundles, 'rollback'> & Pick<Upgrading, 'onHandshake'>,
  run: (upgrading: Upgrading, signal: AbortSignal) => Promise<void>,
  signal: AbortSignal,
): Promise<UpgradeRequest | undefined> {
  const ordered = new AbortController();
  const receiver = new BundleReceiver(bundles);
  let order: UpgradeRequest | undefined;
  let isBusy = onHandshake !== undefined;
  const upgrading: Upgrading = {
    onHandshake,
    info: () => (onHandshake ? {} : { bundle: bundles.own, rollback }),
    isHandingOver: () => onHandshake !== undefined || !signal.aborted,
    async serve(argv, stream) {
      if (isBusy) throw new CommandError('another upgrade is under way');
      if (argv[0] === RECEIVED_QUERY) return receiver.answerQuery(argv, stream);
      isBusy = true;
      order = await receiver.receive(argv, stream).finally(() => (isBusy = false));
      isBusy = true;
      setTimeout(() => ordered.abort(), FAREWELL_MS);
    },
  };
  await run(upgrading, AbortSignal.any([signal, ordered.signal]));
  return order;
}
