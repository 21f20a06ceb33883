import { pino } from 'pino';

/** A logger, and the lines that it has written. */
export function recordingLog() {
  const lines: any[] = [];
  const log = pino({ base: null }, { write: (line) => void lines.push(JSON.parse(line)) });
  return { log, lines };
}
