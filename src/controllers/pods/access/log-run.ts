import type { Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses } from '../../../kube/pod-facts.ts';
import { RequestError } from '../../../kubelet/backend.ts';

/** Which run of the container `kubectl logs` means, as its restart count. Refuses in a kubelet's words. */
export function runToShow(pod: Pod, container: string, previous: boolean): number {
  const which = `container "${container}" in pod "${pod.metadata.name}"`;
  if (!allContainers(pod).some(({ name }) => name === container))
    throw new RequestError('invalid', `${which} not found`);
  const status = storedStatuses(pod).find(({ name }) => name === container);
  const { state = {}, lastState = {}, restartCount = 0 } = status ?? {};
  if (previous && !lastState.terminated)
    throw new RequestError('invalid', `previous terminated ${which} not found`);
  if (state.running ?? state.terminated) return previous ? restartCount - 1 : restartCount;
  if (lastState.terminated) return restartCount;
  throw new RequestError(
    'invalid',
    `${which} is waiting to start: ${state.waiting?.reason ?? 'ContainerCreating'}`,
  );
}
