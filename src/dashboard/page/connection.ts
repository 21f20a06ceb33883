import { HEARTBEAT_MS, type Update } from '../messages.ts';

const RETRY_MS = 1000;
const SILENCE_MS = 3 * HEARTBEAT_MS;
const LOCKED = 'the secret has changed; open the address that "motelet ui" printed';

export interface FeedListener {
  onUpdate(update: Update): void;
  /** Another attempt follows. */
  onLoss(cause?: string): void;
  /** The selector is wrong, so no other attempt follows. */
  onRefusal(problem: string): void;
}

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

async function read(
  selector: string,
  listener: FeedListener,
  signal: AbortSignal,
): Promise<'refused' | 'locked' | 'ended'> {
  const silence = new AbortController();
  const watchdog = (): ReturnType<typeof setTimeout> => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = watchdog();
  const response = await fetch(`api/feed?${new URLSearchParams({ selector }).toString()}`, {
    signal: AbortSignal.any([signal, silence.signal]),
  });
  if (response.status === 400) {
    listener.onRefusal(await response.text());
    return 'refused';
  }
  if (response.status === 401) return 'locked';
  if (!response.ok || !response.body) return 'ended';
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done && !signal.aborted; chunk = await reader.read()) {
    clearTimeout(timer);
    timer = watchdog();
    const lines = (unfinished + chunk.value).split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines) listener.onUpdate(JSON.parse(line) as Update);
  }
  return 'ended';
}

/** Not an EventSource, which notices no silence and cannot tell why it was refused. */
export async function followFeed(
  selector: string,
  listener: FeedListener,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const outcome = await read(selector, listener, signal).catch(() => 'ended');
    if (outcome === 'refused' || signal.aborted) return;
    listener.onLoss(outcome === 'locked' ? LOCKED : undefined);
    await pause(RETRY_MS);
  }
}
