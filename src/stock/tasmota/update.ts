import * as z from 'zod';
import { printable } from '../../protocol/text.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../errors.ts';
import type { UpdateTarget } from '../interpreter.ts';
import { BOOT, bootIn } from './boot.ts';
import { isMinimal, isVersion } from './versions.ts';
import { versionIn, type Watch } from './watch.ts';

/** The rest of an update's checkpoint: the version before, and the one that is wanted. */
export const UPDATE = BOOT.extend({ from: z.string(), to: z.string().optional() });

type Update = z.infer<typeof UPDATE>;

const MAX_VERSION_LENGTH = 150;

/** It is a setting, which the minimal image reads again. Sending it twice does no harm. */
async function setUrl({ plug, job }: Watch, url: string): Promise<void> {
  const replies = await plug.queue
    .act({ name: 'OtaUrl', payload: url }, job.signal)
    .catch((error: unknown) => {
      throw error instanceof Unconfirmed ? new NotSent(error.message, { cause: error }) : error;
    });
  if (replies[0]?.json.OtaUrl !== url)
    throw new Refused(
      `the device did not keep the URL, which has ${url.length} characters; Tasmota promises 100`,
    );
}

export async function update(watch: Watch, { url, version: to }: UpdateTarget): Promise<void> {
  const { plug, job } = watch;
  if (url !== undefined && !/^https?:\/\/\S+$/.test(url))
    throw new Unsupported('Tasmota takes an http or https URL');
  if ((to?.length ?? 0) > MAX_VERSION_LENGTH) throw new Unsupported('no version of Tasmota is so long');
  const from =
    versionIn(await watch.gather('Status 2')) ?? (plug.isMinimal ? plug.thing.facts.version : undefined);
  if (from === undefined)
    throw new Unsupported('the device does not tell its version, so no update could be proved');
  if (to !== undefined && isVersion(from, to)) return job.print(`It already runs ${printable(from, 100)}.`);
  const before: Update = { ...bootIn(await watch.gather('Status 1')), from, to };
  if (url !== undefined) await setUrl(watch, url);
  await job.checkpoint({ job: 'update', ...before });
  await watch.send('Upgrade 1');
  job.print(`Upgrading from ${printable(from, 100)}.`);
  await proveUpdate(watch, before);
}

function readNews(watch: Watch): void {
  const news = printable(watch.takeUpgradeNews() ?? '', 150);
  const remark = watch.plug.isMinimal ? '; it is left with the minimal image until it is updated again' : '';
  if (news.startsWith('Failed')) throw new Refused(`the device says "${news}"${remark}`);
  if (news.startsWith('Successful')) watch.job.print('It has stored an image, and restarts.');
}

/** "Successful" is said of the minimal image too, so only the version of a full one counts. */
export async function proveUpdate(watch: Watch, before: Update): Promise<void> {
  const { from, to } = before;
  for (;;) {
    const what = watch.plug.isMinimal ? 'the full image, after the minimal one,' : 'the new version';
    const isBack = await watch.untilBack(what, () => watch.hasUpgradeNews);
    readNews(watch);
    if (!isBack) continue;
    let version = await watch.version();
    // Asked again, because the boot may have come after the first answer.
    if (version === from && !isMinimal(from))
      version = (await watch.hasRestarted(before)) ? await watch.version() : undefined;
    if (version === undefined || isMinimal(version)) continue;
    const shown = printable(version, 100);
    if (version === from) throw new Refused(`the device has restarted, and still runs ${shown}`);
    if (to !== undefined && !isVersion(version, to))
      throw new Refused(`the device now runs ${shown}, not ${to}`);
    return watch.job.print(`It now runs ${shown}.`);
  }
}
