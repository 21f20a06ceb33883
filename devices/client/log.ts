import { MemoryLog } from '../../src/logs/memory-log.ts';
import type { DeviceLog } from './device.ts';

/** What `kubectl logs` shows for the host pod. */
export const recentLog = new MemoryLog(64 * 1024);

function write(level: string, msg: string, fields?: object): void {
  const line = `${JSON.stringify({ level, time: new Date().toISOString(), ...fields, msg })}\n`;
  recentLog.append(line);
  process.stderr.write(line);
}

/** The same JSON lines as the gateway's, without a logging library's memory. */
export const agentLog: DeviceLog = {
  info: (message, fields) => write('info', message, fields),
  warn: (message, fields) => write('warn', message, fields),
};
