// Simulated Shellies on a broker in memory, in virtual time.
import { shelly } from '../../../src/stock/shelly/dialect.ts';
import type { Context } from '../suite.ts';
import { virtualTime } from '../virtual-time.ts';
import type { ShellyModel } from './shelly-models.ts';
import { Shelly, type Dial } from './shelly.ts';
import { Site } from './site.ts';

export function shellySite(context: Context, { isShared = false } = {}) {
  const time = virtualTime(context);
  const site = new Site([shelly], { isShared });
  context.defer(() => site.host.close('the test has ended'));
  const dial: Dial = (will, deliver) => {
    site.join(will);
    return {
      subscribe: (filter) => site.subscribe(filter, deliver),
      publish: (topic, payload) => site.publish(topic, payload),
      drop: () => site.publish(will.topic, will.payload, { isWill: !isShared }),
    };
  };
  return {
    site,
    time,
    /** Not yet connected. */
    add: (model: ShellyModel, prefix?: string) => new Shelly(model, dial, prefix),
    /** Connects it, and lets the host ask what it wants. */
    join: async (model: ShellyModel, prepare: (device: Shelly) => unknown = () => {}) => {
      const device = new Shelly(model, dial, `shops/17/${model.app}`);
      prepare(device);
      device.connect();
      await time.pass(isShared ? 1100 : 10);
      return device;
    },
    problems: () => [site.host, ...site.host.things.values()].flatMap(({ problems }) => problems.list),
  };
}
