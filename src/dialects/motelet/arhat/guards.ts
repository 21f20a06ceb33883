// A device that announces no agent may be an arhat, which two commands can crash. These wrap the facets that send them.
import { CmdKind, MsgKind } from '../../../protocol/envelope.ts';
import { DeviceError, isDeviceError, LinkError } from '../../../session/errors.ts';
import type { MetricsFacet } from '../../../session/metrics.ts';
import type { PeripheralsFacet } from '../../../session/peripherals.ts';
import type { Channel } from '../channel/channel.ts';

const ignore = (): void => {};

/** The channels whose device has shown that it has extensions. */
const withExtensions = new WeakSet<Channel>();

/**
 * arhat calls a delete without names an error. Ask only a device whose list is empty, to which that delete does
 * nothing. Rejects if there is no telling.
 */
async function answersAsArhat(channel: Channel): Promise<boolean> {
  try {
    await channel.call({ kind: CmdKind.PERIPHERAL_DELETE }, MsgKind.PERIPHERAL_STATUS_LIST, ignore);
    return false;
  } catch (error) {
    if (isDeviceError(error, 'NotSupported') || isDeviceError(error, 'NotFound')) return false;
    if (isDeviceError(error, 'Failed')) return true;
    throw error;
  }
}

/** PERIPHERAL_ENSURE crashes an arhat that has extensions on, so its list fails as if it had them off. */
export function guardPeripherals(facet: PeripheralsFacet, channel: Channel): PeripheralsFacet {
  return {
    ...facet,
    async list(onList) {
      let isEmpty = false;
      await facet.list((news) => {
        isEmpty = news.reports.length === 0;
        onList(news);
      });
      if (isEmpty && (await answersAsArhat(channel)))
        throw new DeviceError(
          'NotSupported',
          'it answers as an arhat does, which crashes when it is sent one; use the Motelet agent there',
        );
    },
  };
}

async function requireExtensions(channel: Channel): Promise<void> {
  try {
    await channel.call({ kind: CmdKind.PERIPHERAL_LIST }, MsgKind.PERIPHERAL_STATUS_LIST, ignore);
  } catch (error) {
    if (!isDeviceError(error, 'NotSupported')) throw error;
    throw new LinkError(
      'the device has no metrics of its own; arhat needs extension.enabled and an endpoint',
    );
  }
}

/** METRICS_COLLECT crashes an arhat that has its extensions off, and only a question about peripherals tells. */
export function guardMetrics(facet: MetricsFacet, channel: Channel): MetricsFacet {
  return {
    ...facet,
    async collect(config) {
      if (!withExtensions.has(channel)) await requireExtensions(channel);
      withExtensions.add(channel);
      return facet.collect(config);
    },
  };
}
