import { isSame } from '../kube/difference.ts';
import { HOST_IMAGE } from '../resources/names.ts';
import type { PodTemplate } from './once-pod.ts';

/** As much as restricted Pod Security asks. */
const CONFINED = {
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

export interface CommandRequest {
  command: string[];
  image?: string;
  asRoot?: boolean;
}

/** A pod that runs one command, and is given nothing from the cluster. */
export function commandTemplate({ command, image = HOST_IMAGE, asRoot }: CommandRequest): PodTemplate {
  const securityContext = asRoot ? { runAsUser: 0 } : image === HOST_IMAGE ? CONFINED : undefined;
  // Kubernetes would take $(NAME) for a variable and $$ for $, and change the command.
  const literal = command.map((word) => word.replaceAll('$', () => '$$'));
  return {
    spec: {
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      containers: [{ name: 'main', image, command: literal, securityContext }],
    },
  };
}

/**
 * A command's template is confined only so that any namespace admits it. This is the same without that, which every
 * device can run, and in which sudo works. Undefined for any other template.
 */
export function unconfinedCommand({ metadata, spec }: PodTemplate): PodTemplate | undefined {
  const own = commandTemplate({ command: [] }).spec;
  const [container] = spec.containers;
  const containers = spec.containers.map((each) => ({ ...each, command: [] }));
  if (!container || !isSame({ ...spec, tolerations: undefined, containers }, own)) return undefined;
  return { metadata, spec: { ...spec, containers: [{ ...container, securityContext: undefined }] } };
}
