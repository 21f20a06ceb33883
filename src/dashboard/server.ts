import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import type { HostPort } from '../cli/flags.ts';
import { selectorFrom } from '../cli/label-selector.ts';
import { packageFile } from '../cli/package-file.ts';
import type { DeviceEntry } from '../fleet/store/entry.ts';
import { usageOf } from '../fleet/summary.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { messageOf } from '../telemetry/logger.ts';
import { feed } from './feed.ts';
import { devicesMatching, type FleetView } from './fleet-view.ts';
import { admit, PROTECTIVE_HEADERS, Refusal } from './guard.ts';
import { deviceDetail } from './rows.ts';

const TEXT = 'text/plain; charset=utf-8';
const FILES = new Map<string, [name: string, type: string]>([
  ['/', ['index.html', 'text/html; charset=utf-8']],
  ['/main.js', ['main.js', 'text/javascript; charset=utf-8']],
  ['/style.css', ['style.css', 'text/css; charset=utf-8']],
  ['/icon.svg', ['icon.svg', 'image/svg+xml']],
]);

function selectorIn(query: URLSearchParams): LabelSelector {
  const text = query.get('selector')?.trim();
  try {
    return text ? selectorFrom(text) : {};
  } catch (error) {
    throw new Refusal(400, messageOf(error));
  }
}

async function factsAt(view: FleetView, { pathname, searchParams }: URL): Promise<object> {
  const key = searchParams.get('key') ?? '';
  const missing = (what: string): never => {
    throw new Refusal(404, `There is no ${what}.`);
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

/** The page's files, its feed, and the details that it asks for. */
export class DashboardServer {
  readonly #view: FleetView;
  readonly #server = http.createServer((request, response) => {
    const begin = (status: number, type: string): http.ServerResponse =>
      response.writeHead(status, { ...PROTECTIVE_HEADERS, allow: 'GET', 'content-type': type });
    this.#answer(request, (type) => begin(200, type)).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else begin(error instanceof Refusal ? error.status : 500, TEXT).end(messageOf(error));
    });
  });

  constructor(view: FleetView) {
    this.#view = view;
  }

  /** Resolves to the page's address. */
  async listen({ host, port }: HostPort): Promise<string> {
    await once(this.#server.listen(port, host), 'listening');
    const bound = this.#server.address() as AddressInfo;
    return `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}/`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: http.IncomingMessage, begin: (type: string) => http.ServerResponse): Promise<void> {
    admit(request);
    const url = new URL(`http://localhost${request.url}`);
    const file = FILES.get(url.pathname);
    if (file) {
      const content = await readFile(packageFile(`dist/page/${file[0]}`));
      begin(file[1]).end(content);
    } else if (url.pathname === '/readyz') {
      begin(TEXT).end('ok\n');
    } else if (url.pathname === '/api/feed') {
      feed(this.#view, selectorIn(url.searchParams), begin('application/x-ndjson'));
    } else {
      const facts = await factsAt(this.#view, url);
      begin('application/json').end(JSON.stringify(facts));
    }
  }
}
