// A device that speaks in lines of text: when asked, or all the time.
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_VALUE_LENGTH } from '../../../../src/protocol/readings.ts';
import {
  BadRequest,
  NoAnswer,
  type BeforeSend,
  type Connection,
  type Connector,
  type DriverContext,
  type Params,
} from '../driver-kit/driver.ts';
import { type Picker, pickerFrom } from '../driver-kit/line-pattern.ts';
import { OwedAnswers } from '../driver-kit/owed-answers.ts';
import { choice, integer, quoted, refuseUnknown } from '../driver-kit/params.ts';
import { driverTimeoutFor, TimedOut, within } from '../driver-kit/timeout.ts';
import { type Line, MAX_LINE_LENGTH, RecentLines } from '../driver-kit/recent-lines.ts';
import { SCALING_PARAMS, textScalingFrom } from '../driver-kit/scaling.ts';
import { openPort, PORT_PARAMS, portSettingsFrom } from '../driver-kit/serial-port.ts';

const PARAMS = ['request', 'pattern', 'maxAgeMs', 'write', 'ack', 'type', ...SCALING_PARAMS];
const LINE_ENDS = { lf: '\n', crlf: '\r\n', cr: '\r', none: '' };
/** Opening a port resets an Arduino, whose boot loader then has the line for a second or more. */
const START_MS = 2000;
/** For what a device prints after a write without `ack`, which is no answer to the next request. */
const AFTER_WRITE_MS = 100;
const LINE_LIMIT = `the limit of ${MAX_LINE_LENGTH} characters`;

interface Question {
  request: string;
  pick: Picker;
  answer?: string | BadRequest;
}

export async function openSerial(
  { target, params }: Connector,
  { access, timeoutMs }: DriverContext,
): Promise<Connection> {
  refuseUnknown(params, [...PORT_PARAMS, 'lineEnd', 'startMs']);
  const lineEnd = LINE_ENDS[choice(params, 'lineEnd', ['lf', 'crlf', 'cr', 'none'])];
  const startMs = integer(params, 'startMs', [0, 60_000], START_MS);
  const port = await openPort(target, portSettingsFrom(params), access);
  const limits = { ended: port.ended, ms: driverTimeoutFor(timeoutMs), remote: target };
  const lines = new RecentLines();
  const owed = new OwedAnswers<Question>();
  let silentUntil = performance.now() + startMs;
  let startedAt: number | undefined;
  let wake = (): void => {};
  port.onData((data) => {
    for (const line of lines.add(data)) owed.settle((question) => takes(question, line));
    wake();
  });

  /** Gives the question its answer, if the line is one. */
  function takes(question: Question, { text, isCut }: Line): boolean {
    try {
      // Some devices echo what they are sent.
      const value = text === question.request.trim() ? undefined : question.pick([text]);
      if (value === undefined) return false;
      question.answer = isCut ? new BadRequest(`${target} answered with a line over ${LINE_LIMIT}`) : value;
    } catch (error) {
      question.answer = error as BadRequest;
    }
    return true;
  }

  async function keepSilent(): Promise<void> {
    const ms = silentUntil - performance.now();
    if (ms > 0) await within({ ended: port.ended }, () => sleep(ms, undefined, { ref: false }));
  }

  /** Sends the request, if there is one, and waits until `look` finds something. */
  async function listen<T>(look: () => T | undefined, request?: string): Promise<T> {
    lines.lastHeard = '';
    try {
      return await within(limits, async () => {
        if (request !== undefined) await port.write(request + lineEnd);
        let found: T | undefined;
        while ((found = look()) === undefined) await new Promise<void>((resolve) => (wake = resolve));
        return found;
      });
    } catch (error) {
      throw error instanceof TimedOut ? whyUnanswered(error, request !== undefined) : error;
    } finally {
      wake = () => {};
    }
  }

  function whyUnanswered({ message }: TimedOut, wasAsked: boolean): Error {
    const { lastHeard } = lines;
    if (!lastHeard) return new NoAnswer(message);
    if (wasAsked && owed.isAnswering)
      return new NoAnswer(`${message}; ${quoted(lastHeard)} may be its late answer to an earlier request`);
    const excess = lastHeard.length > MAX_LINE_LENGTH ? `, which is over ${LINE_LIMIT}` : '';
    return new BadRequest(
      `${target} printed no line that matches; the last was ${quoted(lastHeard)}${excess}`,
    );
  }

  async function ask(request: string, pick: Picker, beforeSend?: BeforeSend): Promise<string> {
    await keepSilent();
    await owed.drain(limits.ms, port.ended);
    port.check();
    beforeSend?.();
    const question: Question = { request, pick };
    owed.add(question);
    lines.expectAnswer();
    const answer = await listen(() => question.answer, request);
    if (answer instanceof BadRequest) throw answer;
    return answer;
  }

  async function tell(line: string, beforeSend?: BeforeSend): Promise<void> {
    await keepSilent();
    port.check();
    beforeSend?.();
    await within(limits, () => port.write(line + lineEnd));
    silentUntil = performance.now() + AFTER_WRITE_MS;
  }

  function overhear(params: Params, pick: Picker): Promise<string> {
    const maxAgeMs = integer(params, 'maxAgeMs', [0, 86_400_000], Math.ceil(timeoutMs));
    // Only a pattern can tell a reading from a boot banner.
    const floor = params.pattern === undefined ? (startedAt ?? 0) : 0;
    const oldest = Math.max(performance.now() - maxAgeMs, floor);
    return listen(() => pick(lines.since(oldest).reverse()));
  }

  return {
    deviceFile: target,
    settleMs: startMs + AFTER_WRITE_MS + limits.ms,
    mayStartDeaf: true,
    async check() {
      await keepSilent();
      startedAt ??= performance.now();
      port.check();
    },
    async read(params, beforeSend) {
      refuseUnknown(params, PARAMS);
      const scaling = textScalingFrom(params);
      const pick = pickerFrom(params, 'pattern');
      const { request } = params;
      const text = await (request === undefined ? overhear(params, pick) : ask(request, pick, beforeSend));
      return scaling ? scaling.valueOf(text) : text;
    },
    async write(params, value, beforeSend) {
      refuseUnknown(params, PARAMS);
      const line = lineFor(params, value);
      if (params.ack === undefined) await tell(line, beforeSend);
      else await ask(line, pickerFrom(params, 'ack'), beforeSend);
    },
    close: () => port.close(),
  };
}

function lineFor(params: Params, value: string): string {
  const scaling = textScalingFrom(params);
  const text = scaling ? String(scaling.rawOf(value)) : value;
  // A line break in a value would be a second command.
  if (/\p{Cc}/u.test(text) || text.length > MAX_VALUE_LENGTH)
    throw new BadRequest(`${quoted(value)} is not one line of at most ${MAX_VALUE_LENGTH} characters`);
  return (params.write ?? '{value}').replaceAll('{value}', () => text);
}
