import { describeLoginFailure, dial, isDistrust, isRefusal } from './dial.ts';
import type { Login } from './uplink.ts';

/**
 * Rejects if the login is wrong, and resolves to the problem if the gateway cannot be asked.
 * It subscribes to nothing and has an id of its own, so an agent that runs keeps its link.
 */
export async function tryLogin(login: Login, signal: AbortSignal): Promise<string | undefined> {
  const { device, password } = login;
  const session = { clientId: `${device}/trial`, username: device, password, connectTimeout: 10_000 };
  try {
    const client = await dial(login, session, signal);
    await new Promise((resolve, reject) => {
      client.on('connect', resolve).on('error', reject);
      client.on('close', () => reject(new Error('the connection closed')));
    }).finally(() => client.end(!client.connected));
    return undefined;
  } catch (cause) {
    const problem = describeLoginFailure(cause as Error, device);
    if (isRefusal(cause as Error) || isDistrust(cause)) throw new Error(problem, { cause });
    return problem;
  }
}
