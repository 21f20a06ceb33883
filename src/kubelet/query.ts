import { RequestError, type LogQuery } from './backend.ts';

const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

export interface CommandQuery {
  command: string[];
  stdin: boolean;
  stdout: boolean;
  stderr: boolean;
  tty: boolean;
}

export function parseLogQuery(query: URLSearchParams, now: number): LogQuery {
  if ((query.get('stream') ?? 'All') !== 'All')
    throw invalid('stream must be All: stdout and stderr share one log');
  return {
    follow: flag(query, 'follow'),
    previous: flag(query, 'previous'),
    timestamps: flag(query, 'timestamps'),
    since: since(query, now),
    tailLines: count(query, 'tailLines', 0),
    limitBytes: count(query, 'limitBytes', 1),
  };
}

export function parseCommandQuery(query: URLSearchParams, kind: 'exec' | 'attach'): CommandQuery {
  const command = query.getAll('command');
  const tty = flag(query, 'tty');
  const stdin = flag(query, 'input');
  const stdout = flag(query, 'output');
  // A terminal has one output.
  const stderr = flag(query, 'error') && !tty;
  if (kind === 'exec' && command.length === 0) throw invalid('you must specify a command');
  if (!stdin && !stdout && !stderr)
    throw invalid('you must specify at least one of stdin, stdout and stderr');
  return { command, stdin, stdout, stderr, tty };
}

/** `port` may be repeated, and may hold a list. */
export function parsePorts(query: URLSearchParams, max: number): number[] {
  const ports = query.getAll('port').flatMap((list) => list.split(',').map(parsePort));
  if (ports.length === 0 || ports.length > max) throw invalid(`you must specify from 1 to ${max} ports`);
  return ports;
}

export function parsePort(text: string): number {
  const port = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65535) throw invalid('a port must be a number from 1 to 65535');
  return port;
}

function since(query: URLSearchParams, now: number): number | undefined {
  const seconds = count(query, 'sinceSeconds', 1);
  const time = query.get('sinceTime');
  if (time === null) return seconds === undefined ? undefined : Math.max(0, now - seconds * 1000);
  if (seconds !== undefined) throw invalid('at most one of sinceTime and sinceSeconds may be specified');
  const parsed = RFC_3339.test(time) ? Date.parse(time) : NaN;
  if (Number.isNaN(parsed)) throw invalid('sinceTime must be an RFC 3339 time, such as 2026-01-02T15:04:05Z');
  return parsed;
}

function flag(query: URLSearchParams, name: string): boolean {
  const value = query.get(name) ?? 'false';
  if (!/^(true|false|1|0)$/i.test(value)) throw invalid(`${name} must be true or false`);
  return /^(true|1)$/i.test(value);
}

function count(query: URLSearchParams, name: string, min: number): number | undefined {
  const value = query.get(name);
  if (value === null) return undefined;
  if (!/^\d{1,19}$/.test(value) || Number(value) < min) {
    throw invalid(`${name} must be a whole number, at least ${min}`);
  }
  return Math.min(Number(value), Number.MAX_SAFE_INTEGER);
}

function invalid(message: string): RequestError {
  return new RequestError('invalid', message);
}
