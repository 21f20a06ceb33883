import { Credentials } from '../kube/credentials.ts';
import { ApiError, hasStatus, NOT_FOUND } from '../kube/errors.ts';
import { execInPod } from '../kube/exec.ts';
import { pathOf } from '../kube/paths.ts';
import { HOST_CONTAINER } from '../controllers/pods/host/host-pod.ts';
import { dataProblem, DEVICE_ANSWERED, NOT_RUN, OUTCOME_UNKNOWN } from '../protocol/operations.ts';
import { printableLines } from '../protocol/text.ts';
import { OPERATION_COMMAND } from '../resources/names.ts';
import type { Peripheral } from '../resources/peripheral.ts';
import { messageOf } from '../telemetry/logger.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { withCluster } from './with-cluster.ts';

export interface PeripheralRunFlags extends ClusterFlags {
  output?: 'json';
}

/** Whether it came before the gateway took the call. Another server error may be a proxy's, after that. */
function isRefusal(error: unknown): boolean {
  return (
    error instanceof ApiError &&
    (error.status < 500 || error.status === 503 || error.message.includes('error dialing backend'))
  );
}

/** Only a refusal, or the gateway's own answer, shows what became of an operation that was asked for. */
function withOutcome(cause: unknown, deviceName: string): unknown {
  const message = hasStatus(cause, NOT_FOUND)
    ? `${deviceName} has no host pod, which operations go through; see kubectl describe edgedevice`
    : messageOf(cause);
  if ([NOT_RUN, OUTCOME_UNKNOWN, DEVICE_ANSWERED].some((start) => message.startsWith(start))) return cause;
  return new Error((isRefusal(cause) ? NOT_RUN : OUTCOME_UNKNOWN) + message, { cause });
}

function onInterrupt(): never {
  console.error(`motelet: ${OUTCOME_UNKNOWN}interrupted before the device answered`);
  process.exit(1);
}

/** `argv` is the operation and, if there is any, its data. */
export async function runOperation(name: string, argv: string[], flags: PeripheralRunFlags): Promise<void> {
  const problem = dataProblem(argv[1] ?? '');
  if (problem) throw new Error(NOT_RUN + problem);
  const credentials = Credentials.load(flags);
  const result = await withCluster(flags, async (client, namespace) => {
    const { deviceName } = (await client.get<Peripheral>(pathOf('peripherals', { namespace, name }))).spec;
    const hostPod = { namespace, name: deviceName, container: HOST_CONTAINER };
    stopSignal().addEventListener('abort', onInterrupt);
    return execInPod(credentials, hostPod, [OPERATION_COMMAND, name, ...argv]).catch((cause: unknown) => {
      throw withOutcome(cause, deviceName);
    });
  }).finally(() => credentials.close());
  const text = result.toString();
  if (flags.output === 'json')
    console.log(
      JSON.stringify({ peripheral: name, operation: argv[0], result: text.replace(/\n$/, '') }, undefined, 2),
    );
  // A device's control codes must not reach a terminal; a pipe gets the bytes.
  else process.stdout.write(process.stdout.isTTY ? printableLines(text, Infinity) : result);
}
