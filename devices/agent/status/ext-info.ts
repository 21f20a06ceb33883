import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { wire } from '../../../src/protocol/envelope.ts';
import type { DeviceLog } from '../../client/device.ts';
import { trackCommand } from '../../system/running-commands.ts';

const COMMAND_LIMITS = { timeout: 5000, killSignal: 'SIGKILL', maxBuffer: 64 * 1024 } as const;

/** One entry of the config file's `extInfo`. */
export interface ExtInfoRule {
  target: keyof typeof wire.NodeExtInfo.Target;
  key: string;
  type: keyof typeof wire.NodeExtInfo.ValueType;
  operator: keyof typeof wire.NodeExtInfo.Operator;
  source: { value: string } | { file: string } | { command: string[] };
}

async function read(source: ExtInfoRule['source']): Promise<string> {
  if ('value' in source) return source.value;
  if ('file' in source) return readFile(source.file, 'utf8');
  const [program = '', ...args] = source.command;
  const tracked = trackCommand();
  try {
    const env = { ...process.env, ...tracked.env };
    return (await promisify(execFile)(program, args, { ...COMMAND_LIMITS, env })).stdout;
  } finally {
    tracked.ended();
  }
}

/** Reads each value anew. One that cannot be read is left out, which takes its key off the Node. */
export async function evaluateExtInfo(
  rules: ExtInfoRule[],
  log: DeviceLog,
): Promise<wire.NodeExtInfo.$Properties[]> {
  const { Target, ValueType, Operator } = wire.NodeExtInfo;
  const entries = rules.map(async ({ target, key, type, operator, source }) => {
    try {
      const value = await read(source);
      return [
        {
          target: Target[target],
          targetKey: key,
          valueType: ValueType[type],
          operator: Operator[operator],
          value,
        },
      ];
    } catch (error) {
      log.warn('ext info could not be read', { key, error: (error as Error).message.slice(0, 200) });
      return [];
    }
  });
  return (await Promise.all(entries)).flat();
}
