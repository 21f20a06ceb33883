import type { DeviceLog } from '../client/device.ts';

function write(level: string, msg: string, fields?: object): void {
  process.stderr.write(`${JSON.stringify({ level, time: new Date().toISOString(), ...fields, msg })}\n`);
}

/** The same JSON lines as the gateway's, without a logging library's memory. */
export const agentLog: DeviceLog = {
  info: (message, fields) => write('info', message, fields),
  warn: (message, fields) => write('warn', message, fields),
};
