import { promisify } from 'node:util';
import type { Informer } from '../../../kube/informer.ts';
import { RequestError, type PodHandle } from '../../../kubelet/backend.ts';
import { dataProblem, DEVICE_ANSWERED } from '../../../protocol/operations.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { printable } from '../../../protocol/text.ts';
import type { Peripheral } from '../../../resources/peripheral.ts';
import { explained, usableSession } from '../streams/request-errors.ts';
import { unlessAborted } from '../../../protocol/unless-aborted.ts';
import type { OperationRequest } from '../../../session/peripherals.ts';
import { DeviceError } from '../../../session/errors.ts';
import type { DeviceSession } from '../../../session/device-session.ts';

const NEWLINE = Buffer.from('\n');

export interface Operator {
  operate(session: DeviceSession, peripheral: Peripheral, request: OperationRequest): Promise<Uint8Array[]>;
}

/** An exec in the host pod of `<OPERATION_COMMAND> NAME OPERATION [DATA]`. It prints each result on a line. */
export function peripheralOperation(
  virtual: VirtualNode,
  peripherals: Informer<Peripheral>,
  operator: Operator,
  [peripheralName = '', operationId = '', data = '']: string[],
): ReturnType<PodHandle['exec']> {
  const { namespace, name: deviceName } = virtual.device.metadata;
  const peripheral = peripherals.get(`${namespace}/${peripheralName}`);
  if (peripheral?.spec.deviceName !== deviceName)
    throw new RequestError('invalid', `${deviceName} has no peripheral "${printable(peripheralName, 253)}"`);
  const { spec } = peripheral;
  if (!spec.operations.some(({ name }) => name === operationId)) {
    const known = spec.operations.map(({ name }) => name).join(', ') || 'none';
    throw new RequestError(
      'invalid',
      `${peripheralName} has no operation "${printable(operationId, 63)}"; it has ${known}`,
    );
  }
  const problem = dataProblem(data);
  if (problem) throw new RequestError('invalid', problem);
  const session = usableSession(virtual);
  return async ({ stdout }, signal) => {
    const call = operator
      .operate(session, peripheral, {
        operation: operationId,
        data: Buffer.from(data),
        signal,
      })
      .catch((cause: unknown) => {
        if (!(cause instanceof DeviceError)) throw cause;
        throw new RequestError('unavailable', DEVICE_ANSWERED + cause.message, { cause });
      });
    const results = await unlessAborted(explained(call), signal);
    const lines = Buffer.concat(
      results.flatMap((result) => (result.at(-1) === NEWLINE[0] ? result : [result, NEWLINE])),
    );
    if (stdout && lines.length > 0)
      await unlessAborted(
        promisify<Buffer, void>((bytes, done) => stdout.write(bytes, (error) => done(error)))(lines),
        signal,
      );
    return 0;
  };
}
