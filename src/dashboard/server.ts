import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { selectorFrom } from '../command-line/label-selector.ts';
import { packageFile } from '../package/package-file.ts';
import type { DeviceEntry } from '../fleet/store/entry.ts';
import { usageOf } from '../fleet/summary.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { messageOf } from '../telemetry/logger.ts';
import { feed } from './feed.ts';
import { devicesMatching, type FleetView } from './fleet-view.ts';
import { admit, PROTECTIVE_HEADERS, HttpError } from './guard.ts';
import { Login } from './login.ts';
import { deviceDetail } from './rows.ts';
import type { HostPort } from '../command-line/address-values.ts';

type PageFile = [name: string, type: string];

const HTML = 'text/html; charset=utf-8';
const SCRIPT = 'text/javascript; charset=utf-8';
const TEXT = 'text/plain; charset=utf-8';
const FILES = new Map<string, PageFile>([
  ['/', ['index.html', HTML]],
  ['/main.js', ['main.js', SCRIPT]],
  ['/style.css', ['style.css', 'text/css; charset=utf-8']],
  ['/icon.svg', ['icon.svg', 'image/svg+xml']],
]);

function selectorIn(query: URLSearchParams): LabelSelector {
  const text = query.get('selector')?.trim();
  try {
    return text ? selectorFrom(text) : {};
  } catch (error) {
    throw new HttpError(400, messageOf(error));
  }
}

async function factsAt(view: FleetView, { pathname, searchParams }: URL): Promise<object> {
  const key = searchParams.get('key') ?? '';
  const missing = (what: string): never => {
    throw new HttpError(404, `There is no ${what}.`);
  };
  switch (pathname) {
    case '/api/device': {
      const entry = view.store.get(key);
      return entry?.device ? deviceDetail(entry as DeviceEntry) : missing(`device ${key}`);
    }
    case '/api/job':
      return (await view.results(key)) ?? missing(`fleet job ${key}`);
    case '/api/usage': {
      const devices = devicesMatching(view, selectorIn(searchParams));
      devices.refresh();
      return usageOf(devices.values() as DeviceEntry[]);
    }
    default:
      return missing('such page');
  }
}

function begin(response: http.ServerResponse, status: number, type: string): http.ServerResponse {
  return response.writeHead(status, { ...PROTECTIVE_HEADERS, allow: 'GET', 'content-type': type });
}

async function sendFile(
  response: http.ServerResponse,
  status: number,
  [name, type]: PageFile,
): Promise<void> {
  const content = await readFile(packageFile(`dist/page/${name}`));
  begin(response, status, type).end(content);
}

/** All that is answered without the secret. */
async function answerStranger({ pathname }: URL, response: http.ServerResponse): Promise<void> {
  if (pathname === '/readyz') begin(response, 200, TEXT).end('ok\n');
  else if (pathname === '/locked.js') await sendFile(response, 200, ['locked.js', SCRIPT]);
  else if (pathname.endsWith('/')) await sendFile(response, 401, ['locked.html', HTML]);
  else
    throw new HttpError(401, 'The dashboard needs its secret. Open the address that "motelet ui" printed.');
}

/** The page's files, its feed, and the details that it asks for. */
export class DashboardServer {
  readonly #view: FleetView;
  readonly #key: Buffer;
  readonly #server = http.createServer();

  constructor(view: FleetView, key: Buffer) {
    this.#view = view;
    this.#key = key;
  }

  /** Resolves to the page's address, with its secret. */
  async listen({ host, port }: HostPort): Promise<string> {
    await once(this.#server.listen(port, host), 'listening');
    const bound = this.#server.address() as AddressInfo;
    const login = new Login(this.#key, bound.port);
    this.#server.on('request', (request, response) => {
      this.#answer(login, request, response).catch((error: unknown) => {
        if (response.headersSent) response.destroy();
        else begin(response, error instanceof HttpError ? error.status : 500, TEXT).end(messageOf(error));
      });
    });
    const address = bound.family === 'IPv6' ? `[${bound.address}]` : bound.address;
    return `http://${address}:${bound.port}/?secret=${login.secret}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(login: Login, request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    admit(request);
    const url = new URL(`http://localhost${request.url}`);
    if (login.isPrintedAddress(url)) {
      response.setHeader('set-cookie', login.cookie).setHeader('location', login.path);
      return void begin(response, 303, TEXT).end();
    }
    if (!login.admits(request, url)) return answerStranger(url, response);
    url.pathname = url.pathname.slice(login.path.length - 1);
    if (url.pathname === '/') response.setHeader('set-cookie', login.cookie);
    const file = FILES.get(url.pathname);
    if (file) {
      await sendFile(response, 200, file);
    } else if (url.pathname === '/api/feed') {
      feed(this.#view, selectorIn(url.searchParams), begin(response, 200, 'application/x-ndjson'));
    } else {
      const facts = await factsAt(this.#view, url);
      begin(response, 200, 'application/json').end(JSON.stringify(facts));
    }
  }
}
