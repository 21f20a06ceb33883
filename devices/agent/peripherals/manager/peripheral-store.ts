import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { decodeBody, encodeBody, wire } from '../../../../src/protocol/envelope.ts';
import { writeDurably } from '../../../state/durable-file.ts';
import { readSystemFile } from '../../../system/system-info.ts';

/** `<state>/peripherals.json`: each PeripheralEnsureCmd, in base64. */
interface Stored {
  version: 1;
  peripherals: string[];
}

const fileIn = (stateDirectory: string): string => join(stateDirectory, 'peripherals.json');

/** None if the file is missing or damaged: the gateway sends them again. */
export function loadPeripherals(stateDirectory: string): wire.PeripheralEnsureCmd[] {
  try {
    const { version, peripherals } = JSON.parse(readSystemFile(fileIn(stateDirectory))) as Stored;
    return version === 1
      ? peripherals.map((text) => decodeBody(wire.PeripheralEnsureCmd, Buffer.from(text, 'base64')))
      : [];
  } catch {
    return [];
  }
}

export function savePeripherals(stateDirectory: string, specs: wire.PeripheralEnsureCmd[]): void {
  const peripherals = specs.map((spec) =>
    Buffer.from(encodeBody(wire.PeripheralEnsureCmd, spec)).toString('base64'),
  );
  try {
    writeDurably(fileIn(stateDirectory), JSON.stringify({ version: 1, peripherals } satisfies Stored));
  } catch (error) {
    // After a reboot, no desired value is better than one that has since been changed.
    rmSync(fileIn(stateDirectory), { force: true });
    throw error;
  }
}
