import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';

/** The body, whatever the status. Loading `fetch` would take 200 ms of CPU time. */
export async function getFromLoopback(port: number, path: string): Promise<string> {
  const request = get({ host: '127.0.0.1', port, path, agent: false });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  // From here on the response reports a failure too.
  request.on('error', () => {});
  return text(response);
}
