import { HOST_IMAGE } from '../resources/names.ts';
import type { PodTemplate } from './once-pod.ts';

/** As much as restricted Pod Security asks. A process runs as nobody all the same, unless the agent is not root. */
const CONFINED = {
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

export interface CommandOrder {
  command: string[];
  image?: string;
  asRoot?: boolean;
}

/** A pod that runs one command, and is given nothing from the cluster. */
export function commandTemplate({ command, image = HOST_IMAGE, asRoot }: CommandOrder): PodTemplate {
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
