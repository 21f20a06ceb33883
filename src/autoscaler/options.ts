import type { provider } from '#autoscaler';
import { toNumber } from '../protocol/protobuf.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import { parseDuration } from '../resources/duration.ts';
import { Refused } from './refused.ts';
import { secondsOf } from './prices.ts';

const DURATIONS = ['scaleDownUnneeded', 'scaleDownUnready', 'maxNodeProvision'] as const;

type Options = provider.Options.$Properties;

/** The autoscaler takes what is left out for zero, so this starts from its own defaults. */
export function optionsOf({ spec }: DevicePool, defaults: Options): Options {
  const { enabled: _, ...overrides } = spec.autoscaler;
  // From 1.35 any reply also ends the grace that new nodes have.
  if (Object.keys(overrides).length === 0)
    throw new Refused('UNIMPLEMENTED', 'this pool overrides no option');
  const options: Options = {
    ...defaults,
    scaleDownUtilizationThreshold:
      overrides.scaleDownUtilizationThreshold ?? defaults.scaleDownUtilizationThreshold,
    scaleDownGpuUtilizationThreshold:
      overrides.scaleDownGpuUtilizationThreshold ?? defaults.scaleDownGpuUtilizationThreshold,
  };
  for (const name of DURATIONS) {
    const own = overrides[`${name}Time`];
    const fresh = defaults[`${name}Duration`];
    const old = defaults[`${name}Time`];
    const defaultMs = fresh ? secondsOf(fresh) * 1000 : toNumber(old?.duration) / 1e6;
    const ms = Math.round(own ? parseDuration(own) : defaultMs);
    options[`${name}Time`] = { duration: ms * 1e6 };
    options[`${name}Duration`] = { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 };
  }
  return options;
}
