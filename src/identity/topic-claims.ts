import { Indexer } from '../kube/indexer.ts';
import { keyOf } from '../kube/objects.ts';
import type { Informer } from '../kube/informer.ts';
import { defaultTopicNamespace, isReservedTopic } from '../protocol/vocabulary.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';

function wantedBy(device: EdgeDevice): string {
  return device.spec.connectivity.mqtt.topicNamespace ?? defaultTopicNamespace(keyOf(device));
}

/** The one whose status says that it holds the topics keeps them; otherwise the oldest gets them. */
function rank(device: EdgeDevice): string {
  const holds = device.status?.topicNamespace === wantedBy(device);
  return `${holds ? 0 : 1} ${device.metadata.creationTimestamp} ${keyOf(device)}`;
}

/** Gives each topic namespace to at most one device. */
export class TopicClaims {
  readonly #claimants = new Indexer<EdgeDevice>();

  /** `onRivalChange` is told of each device whose claim may have been won or lost through another's change. */
  constructor(devices: Informer<EdgeDevice>, onRivalChange: (device: string) => void) {
    devices.onChange((current, previous) => {
      if (previous) this.#claimants.delete(wantedBy(previous), previous);
      if (current) this.#claimants.add(wantedBy(current), current);
      for (const rival of previous ? this.#claimants.get(wantedBy(previous)) : []) {
        if (rival !== current) onRivalChange(keyOf(rival));
      }
    });
  }

  /** The device's topic namespace, or why it cannot have it. */
  claim(device: EdgeDevice): string | { reason: string; message: string } {
    const wanted = wantedBy(device);
    if (wanted === defaultTopicNamespace(keyOf(device))) return wanted;
    if (isReservedTopic(wanted, keyOf(device))) {
      return {
        reason: 'TopicsReserved',
        message: `"${wanted}" is reserved; choose a topicNamespace outside motelet/`,
      };
    }
    if ([...this.#claimants.get(wanted)].some((rival) => rank(rival) < rank(device))) {
      return {
        reason: 'TopicsTaken',
        message: `another device holds "${wanted}"; choose another topicNamespace`,
      };
    }
    return wanted;
  }
}
