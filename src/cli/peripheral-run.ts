import { Credentials } from '../kube/credentials.ts';
import { hasStatus, NOT_FOUND } from '../kube/errors.ts';
import { execInPod } from '../kube/exec.ts';
import { pathOf } from '../kube/paths.ts';
import { HOST_CONTAINER } from '../pods/host/host-pod.ts';
import { printableLines } from '../protocol/text.ts';
import { OPERATION_COMMAND } from '../resources/names.ts';
import type { Peripheral } from '../resources/peripheral.ts';
import { withCluster } from './connect.ts';
import type { ClusterFlags } from './flags.ts';

export interface PeripheralRunFlags extends ClusterFlags {
  output?: 'json';
}

/** `words` are the operation and, if there is any, its data. */
export async function runOperation(name: string, words: string[], flags: PeripheralRunFlags): Promise<void> {
  const credentials = Credentials.load(flags);
  const result = await withCluster(flags, async (client, namespace) => {
    const { deviceName } = (await client.get<Peripheral>(pathOf('peripherals', { namespace, name }))).spec;
    const hostPod = { namespace, name: deviceName, container: HOST_CONTAINER };
    return execInPod(credentials, hostPod, [OPERATION_COMMAND, name, ...words]).catch((cause: unknown) => {
      if (!hasStatus(cause, NOT_FOUND)) throw cause;
      throw new Error(
        `${deviceName} has no host pod, which operations go through; see kubectl describe edgedevice`,
        { cause },
      );
    });
  }).finally(() => credentials.close());
  const text = result.toString();
  if (flags.output === 'json')
    console.log(
      JSON.stringify(
        { peripheral: name, operation: words[0], result: text.replace(/\n$/, '') },
        undefined,
        2,
      ),
    );
  // A device's control codes must not reach a terminal; a pipe gets the bytes.
  else process.stdout.write(process.stdout.isTTY ? printableLines(text, Infinity) : result);
}
