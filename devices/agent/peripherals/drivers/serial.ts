// A device that speaks in lines of text: when asked, or all the time.
import { BadRequest, type Connection, type Connector, type DriverContext, type Params } from '../driver.ts';
import { type Picker, pickerFrom } from '../line-pattern.ts';
import { choice, integer, quoted, refuseUnknown } from '../params.ts';
import { patienceFor, TimedOut, within } from '../patience.ts';
import { RecentLines } from '../recent-lines.ts';
import { SCALING_PARAMS, textScalingFrom } from '../scaling.ts';
import { openPort, PORT_PARAMS, portSettingsFrom } from '../serial-port.ts';

const PARAMS = ['request', 'pattern', 'maxAgeMs', 'write', 'ack', 'type', ...SCALING_PARAMS];
const LINE_ENDS = { lf: '\n', crlf: '\r\n', cr: '\r', none: '' };
const MAX_VALUE_LENGTH = 1024;

export async function openSerial(
  { target, params }: Connector,
  { access, timeoutMs }: DriverContext,
): Promise<Connection> {
  refuseUnknown(params, [...PORT_PARAMS, 'lineEnd']);
  const lineEnd = LINE_ENDS[choice(params, 'lineEnd', ['lf', 'crlf', 'cr', 'none'])];
  const port = await openPort(target, portSettingsFrom(params), access);
  const limits = { ended: port.ended, ms: patienceFor(timeoutMs), peer: target };
  const lines = new RecentLines();
  let wake = (): void => {};
  port.onData((data) => {
    lines.add(data);
    wake();
  });

  /** Sends the request, if there is one, and waits until `look` finds something. */
  async function listen(look: () => string | undefined, request?: string): Promise<string> {
    lines.lastHeard = '';
    try {
      return await within(limits, async () => {
        if (request !== undefined) await port.write(request + lineEnd);
        let found: string | undefined;
        while ((found = look()) === undefined) await new Promise<void>((resolve) => (wake = resolve));
        return found;
      });
    } catch (error) {
      if (!(error instanceof TimedOut) || !lines.lastHeard) throw error;
      throw new BadRequest(`${target} printed no line that matches; the last was ${quoted(lines.lastHeard)}`);
    } finally {
      wake = () => {};
    }
  }

  function ask(request: string, pick: Picker): Promise<string> {
    const askedAt = performance.now();
    lines.expectAnswer();
    // Some devices echo what they are sent.
    return listen(() => pick(lines.since(askedAt).filter((line) => line !== request.trim())), request);
  }

  function overhear(params: Params, pick: Picker): Promise<string> {
    const oldest = performance.now() - integer(params, 'maxAgeMs', [0, 86_400_000], Math.ceil(timeoutMs));
    return listen(() => pick(lines.since(oldest).reverse()));
  }

  return {
    deviceFile: target,
    check: async () => port.check(),
    async read(params) {
      refuseUnknown(params, PARAMS);
      const [scaling, pick] = [textScalingFrom(params), pickerFrom(params, 'pattern')];
      const text = await (params.request === undefined ? overhear(params, pick) : ask(params.request, pick));
      return scaling ? scaling.valueOf(text) : text;
    },
    async write(params, value) {
      refuseUnknown(params, PARAMS);
      const line = lineFor(params, value);
      if (params.ack === undefined) await within(limits, () => port.write(line + lineEnd));
      else await ask(line, pickerFrom(params, 'ack'));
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
