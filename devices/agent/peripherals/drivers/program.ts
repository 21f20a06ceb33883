// One of the owner's programs, which answers each line of JSON with a line of JSON. See docs/drivers.md.
import {
  BadRequest,
  Refused,
  type BeforeSend,
  type Connection,
  type Connector,
  type DriverContext,
} from '../driver-kit/driver.ts';
import { startLineProcess } from '../driver-kit/line-process.ts';
import { quoted } from '../driver-kit/params.ts';
import { driverTimeoutFor } from '../driver-kit/timeout.ts';

interface Answer {
  value?: unknown;
  values?: unknown;
  error?: unknown;
}

export async function openProgram(
  { target, params }: Connector,
  context: DriverContext,
): Promise<Connection> {
  const remote = `the driver program ${target}`;
  const child = startLineProcess(remote, context.access.program(target));

  async function ask(
    request: object,
    Failure: new (message: string) => Error,
    beforeSend?: BeforeSend,
  ): Promise<Answer> {
    const line = await child.ask({
      line: JSON.stringify(request),
      ms: driverTimeoutFor(context.timeoutMs),
      remote,
      beforeSend,
      isComplete: (output) => output.includes('\n'),
    });
    const answer = parse(line);
    // After a stray line, answers could be matched with the wrong requests.
    if (!answer) throw child.end(`answered ${quoted(line.trim())}, which is not one JSON object`);
    if (answer.error != null) throw new Failure(textOf(answer.error));
    return answer;
  }
  const close = (): void => void child.end('was closed');

  await ask({ op: 'open', params }, Error).catch((error: unknown) => {
    close();
    throw error;
  });
  return {
    async check() {
      await ask({ op: 'check' }, Error);
    },
    async read(params) {
      const { value } = await ask({ op: 'read', params }, Refused);
      if (value == null) throw new BadRequest(`${remote} answered a read without a value`);
      return textOf(value);
    },
    async write(params, value) {
      await ask({ op: 'write', params, value }, Refused);
    },
    async operate(params, data, beforeSend) {
      const { value, values } = await ask({ op: 'operate', params, data }, Refused, beforeSend);
      return [values ?? value ?? []].flat().map(textOf);
    },
    close,
  };
}

function parse(line: string): Answer | undefined {
  try {
    const answer: unknown = JSON.parse(line);
    return typeof answer === 'object' && answer !== null && !Array.isArray(answer) ? answer : undefined;
  } catch {
    return undefined;
  }
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
