import { API_VERSION } from '../resources/names.ts';

const GROUPS = {
  configmaps: '/api/v1',
  events: '/api/v1',
  namespaces: '/api/v1',
  nodes: '/api/v1',
  persistentvolumeclaims: '/api/v1',
  persistentvolumes: '/api/v1',
  pods: '/api/v1',
  podtemplates: '/api/v1',
  resourcequotas: '/api/v1',
  secrets: '/api/v1',
  serviceaccounts: '/api/v1',
  services: '/api/v1',
  customresourcedefinitions: '/apis/apiextensions.k8s.io/v1',
  daemonsets: '/apis/apps/v1',
  deployments: '/apis/apps/v1',
  statefulsets: '/apis/apps/v1',
  cronjobs: '/apis/batch/v1',
  jobs: '/apis/batch/v1',
  subjectaccessreviews: '/apis/authorization.k8s.io/v1',
  endpointslices: '/apis/discovery.k8s.io/v1',
  leases: '/apis/coordination.k8s.io/v1',
  runtimeclasses: '/apis/node.k8s.io/v1',
  advertisements: `/apis/${API_VERSION}`,
  devicepools: `/apis/${API_VERSION}`,
  fleetjobs: `/apis/${API_VERSION}`,
  jointokens: `/apis/${API_VERSION}`,
  peripherals: `/apis/${API_VERSION}`,
  edgedevices: `/apis/${API_VERSION}`,
  devicedescriptions: '/apis/internal.motelet.dev/v1alpha1',
  enrolmentrecords: '/apis/internal.motelet.dev/v1alpha1',
  joblogs: '/apis/internal.motelet.dev/v1alpha1',
};
export type Resource = keyof typeof GROUPS;

/** After the path of a write: a field that the API server does not know is an error, and not dropped. */
export const STRICT = '?fieldValidation=Strict';

/** The path of a collection or, with a name, of one object. */
export function pathOf(
  resource: Resource,
  { namespace, name }: { namespace?: string; name?: string } = {},
  subresource?: string,
): string {
  const scope = namespace ? ['namespaces', namespace] : [];
  const parts = [...scope, resource, name, subresource].filter((part) => part !== undefined);
  return `${GROUPS[resource]}/${parts.map(encodeURIComponent).join('/')}`;
}
