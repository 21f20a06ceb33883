import { createInterface } from 'node:readline';
import type { wire } from '../../../src/protocol/envelope.ts';
import type { ImageName } from '../../../src/protocol/image-name.ts';
import { unlessFound, type EngineClient } from './client.ts';

export interface ListedImage {
  Id: string;
  RepoTags: string[] | null;
  RepoDigests: string[] | null;
  Size: number;
}

export interface Image extends ListedImage {
  Config: { Entrypoint?: string[] | null; Cmd?: string[] | null; User?: string; StopSignal?: string } | null;
}

interface PullLine {
  id?: string;
  status?: string;
  error?: string;
  progressDetail?: { current?: number; total?: number };
}

export interface Pull {
  name: ImageName;
  login?: wire.ImageRun.Login.$Properties;
  signal: AbortSignal;
  /** Over the layers that have begun. */
  onProgress: (done: number, total: number) => void;
}

export function findImage(client: EngineClient, name: string): Promise<Image | undefined> {
  return client.call<Image>({ path: `/images/${name}/json` }).catch(unlessFound);
}

export function listImages(client: EngineClient): Promise<ListedImage[]> {
  return client.call({ path: '/images/json' });
}

/** The engine refuses while a container uses it. Of an image with other names, only this name goes. */
export async function removeImage(client: EngineClient, name: string): Promise<void> {
  await client
    .call({ method: 'DELETE', path: `/images/${name}`, query: { noprune: 'true' } })
    .catch(unlessFound);
}

function authHeader({ name, login }: Pull): Record<string, string> {
  if (!login) return {};
  const { username, password, identityToken } = login;
  const auth = { username, password, identitytoken: identityToken, serveraddress: name.registry };
  // The engines want the URL alphabet, but with padding.
  const encoded = Buffer.from(JSON.stringify(auth)).toString('base64');
  return { 'x-registry-auth': encoded.replaceAll('+', '-').replaceAll('/', '_') };
}

export async function pullImage(client: EngineClient, pull: Pull): Promise<void> {
  const { name, signal, onProgress } = pull;
  const query = { fromImage: name.full };
  const input = await client.open({
    method: 'POST',
    path: '/images/create',
    query,
    headers: authHeader(pull),
    signal,
  });
  const layers = new Map<string | undefined, { current: number; total: number }>();
  const sum = (field: 'current' | 'total'): number =>
    [...layers.values()].reduce((all, each) => all + each[field], 0);
  for await (const line of createInterface({ input })) {
    const { id, status, error, progressDetail } = JSON.parse(line || '{}') as PullLine;
    const { current = 0, total = 0 } = progressDetail ?? {};
    if (error) throw new Error(error);
    const layer = layers.get(id);
    if (status === 'Downloading') layers.set(id, { current, total });
    else if (status === 'Download complete' && layer) layer.current = layer.total;
    onProgress(sum('current'), sum('total'));
  }
}
