import type { KubeClient } from '../../kube/client.ts';
import { ignoring, INVALID, NOT_FOUND } from '../../kube/errors.ts';
import { OUTAGE_TAINTS } from '../../kube/node-marks.ts';
import type { Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';

/** What an API server gives unless its flags say otherwise. */
const STOCK_SECONDS = 300;

type Toleration = NonNullable<Pod['spec']['tolerations']>[number];

/** Whether it has the form of those that the API server adds. */
function mayBeDefault({ key = '', operator, effect, tolerationSeconds }: Toleration): boolean {
  return (
    OUTAGE_TAINTS.includes(key) &&
    operator === 'Exists' &&
    effect === 'NoExecute' &&
    tolerationSeconds !== undefined
  );
}

/** Tells the tolerations that the API server gives every pod from those that a pod's author chose. */
export class DefaultTolerations {
  readonly #client: KubeClient;
  /** The limit that the API server last gave, by the taint's key. */
  readonly #seconds = new Map<string | undefined, number | undefined>();
  /** The UIDs of the pods about which it has been asked. */
  readonly #asked = new Set<string>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  includes(toleration: Toleration): boolean {
    const { key, tolerationSeconds } = toleration;
    return mayBeDefault(toleration) && [STOCK_SECONDS, this.#seconds.get(key)].includes(tolerationSeconds);
  }

  /**
   * No API shows the server's flags. But it adds its tolerations to an updated pod too, so a dry run that
   * takes them away is answered with its limits. If it adds none, the update is invalid.
   */
  async learnFrom({ metadata, spec: { tolerations = [] } }: Pod): Promise<void> {
    const isInDoubt = tolerations.some((each) => mayBeDefault(each) && !this.includes(each));
    if (!isInDoubt || this.#asked.has(metadata.uid)) return;
    const patch = { spec: { tolerations: tolerations.filter((each) => !mayBeDefault(each)) } };
    const answer = await ignoring(
      [NOT_FOUND, INVALID],
      this.#client.patch<Pod>(`${pathOf('pods', metadata)}?dryRun=All`, 'merge', patch),
    );
    for (const { key, tolerationSeconds } of answer?.spec.tolerations?.filter(mayBeDefault) ?? [])
      this.#seconds.set(key, tolerationSeconds);
    this.#asked.add(metadata.uid);
  }

  forget({ metadata }: Pod): void {
    this.#asked.delete(metadata.uid);
  }
}
