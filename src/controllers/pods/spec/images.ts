import type { Pod } from '../../../kube/objects.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../../../resources/names.ts';

/** Such an image stands for a process on the host. */
export function isHostImage(image: string | undefined): boolean {
  return image === HOST_IMAGE || image === HOSTEXEC_IMAGE;
}

/** Its containers run in the device's engine. */
export function hasImages({ spec }: Pod): boolean {
  return !isHostImage(spec.containers[0]?.image);
}

export function hasOwnNetwork(pod: Pod): boolean {
  return hasImages(pod) && !pod.spec.hostNetwork;
}
