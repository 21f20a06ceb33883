import type { TopicSpace } from '../../broker/topic-space.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import type { DeviceSession } from '../../session/device-session.ts';
import { STOCK_DIALECTS } from '../../stock/recognised/dialects.ts';
import type { Faults } from '../../telemetry/faults.ts';
import { DescriptionStore } from './description-store.ts';
import { StockSession } from './session.ts';

/** What a login's topic space is served by. It recognises the stock dialects itself. */
export interface SpaceDialect {
  /** Called once for each space that is admitted. */
  open(space: TopicSpace, device: EdgeDevice): DeviceSession;
  /** The EdgeDevice of this key is deleted. May be repeated. */
  forget(device: string): void;
  /** For a gateway that stops. Resolves once the cluster has what devices have described. Never rejects. */
  flush(): Promise<void>;
}

export function stockDialect({ faults, client }: { faults: Faults; client: KubeClient }): SpaceDialect {
  const store = new DescriptionStore(client);
  return {
    open(space, { metadata: { namespace, name, uid }, spec, status }) {
      const named = spec.connectivity.mqtt.dialect;
      const dialects = STOCK_DIALECTS.filter((each) => each.name === (named ?? each.name));
      const owner = { namespace, name, uid };
      const isNamed = named !== undefined;
      const shownTopics = status?.mqtt?.topics?.map(({ topic }) => topic);
      return new StockSession({ space, owner, store, faults, dialects, isNamed, shownTopics });
    },
    forget: (device) => store.forget(device),
    flush: () => store.flushAll(),
  };
}
