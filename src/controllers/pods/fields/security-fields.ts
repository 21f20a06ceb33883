import type { Container } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import { NO_ACCOUNTS_ANNOTATION } from '../../../resources/names.ts';
import { securityOf } from '../spec/security.ts';
import {
  alike,
  by,
  cannot,
  everywhere,
  honour,
  HONOURED,
  ignore,
  needsConfinement,
  object,
  plain,
  refuse,
  type Field,
  type Fields,
  type Rule,
  type Site,
} from './rule.ts';

/** Our agent runs a process as root only at the pod's wish. Nobody knows as whom another device runs its commands. */
function mayBeRoot(site: Site): boolean {
  if (site.runner === 'basic') return !site.can('pods') && !site.can('stock');
  const { runAsUser, privileged } = securityOf(site.pod, site.container as Container);
  return runAsUser === undefined ? privileged === true : runAsUser === 0;
}

const ifRoot =
  (rule: Rule<unknown>): Rule<unknown> =>
  (value, site) =>
    mayBeRoot(site) && rule(value, site);

/** A job on a stock device starts no process that could be confined. */
const refuseIfProcess: Rule<unknown> = (value, site) => !site.can('stock') && refuse(value, site);

const ifFalse =
  (rule: Rule<unknown>): Rule<boolean> =>
  (value, site) =>
    rule(!value, site);

/** RuntimeDefault is whatever the runtime has. For a process that is no profile. */
const PROFILE: Field = object(
  alike(HONOURED, 'type', 'localhostProfile'),
  everywhere(
    ({ type }: { type: string }) =>
      !['RuntimeDefault', 'Unconfined'].includes(type) && { effect: 'refused', detail: `of type ${type}` },
  ),
);

/** An engine adds the groups that the image's /etc/group gives the user, unless it is told the primary one. */
const strictInContainer: Rule<string> = (policy, { pod }) =>
  policy !== 'Merge' &&
  allContainers(pod).some((container) => securityOf(pod, container).runAsGroup === undefined) && {
    effect: 'refused',
    detail: `${policy} without runAsGroup`,
  };

const ifStrict =
  (rule: Rule<unknown>): Rule<string> =>
  (policy, site) =>
    rule(policy !== 'Merge', site);

/** An older agent would let a pod that may name no account of the device name any. */
const anAccount: Rule<number> = (id, site) =>
  site.pod.metadata.annotations?.[NO_ACCOUNTS_ANNOTATION] === 'true' && needsConfinement(id, site);

/** A container has the pod's, unless it sets its own. These are judged for each container. */
export const INHERITED_SECURITY_FIELDS: Fields = {
  appArmorProfile: PROFILE,
  runAsGroup: by(honour, anAccount, cannot),
  runAsNonRoot: by(honour, honour, ifRoot(refuse)),
  runAsUser: by(honour, anAccount, cannot),
  seLinuxOptions: everywhere(refuse),
  seccompProfile: PROFILE,
  windowsOptions: everywhere((options, site) => site.os === 'windows' && refuse(options, site)),
};

const ignoreUnlessConfined: Rule<unknown> = (value, site) => !site.can('confinement') && ignore(value, site);

export const POD_SECURITY_CONTEXT: Field = object({
  ...INHERITED_SECURITY_FIELDS,
  fsGroup: by(honour, ignoreUnlessConfined, ignore),
  fsGroupChangePolicy: by(honour, ignoreUnlessConfined, ignore),
  // It says how to apply seLinuxOptions.
  seLinuxChangePolicy: everywhere(ignore),
  supplementalGroups: by(honour, ignoreUnlessConfined, ignore),
  supplementalGroupsPolicy: by(strictInContainer, ifStrict(needsConfinement), ifStrict(refuse)),
  sysctls: { ...plain('name', 'value'), process: ignore, basic: ignore },
});

export const SECURITY_CONTEXT: Field = object({
  ...INHERITED_SECURITY_FIELDS,
  allowPrivilegeEscalation: by(honour, ifFalse(needsConfinement), ifFalse(refuseIfProcess)),
  capabilities: object({
    add: by(honour, (added, site) => !mayBeRoot(site) && ignore(added, site), ignore),
    // A user other than root has none.
    drop: by(honour, ifRoot(needsConfinement), ifRoot(refuse)),
  }),
  privileged: by(honour, honour, ignore),
  // Nothing is masked from a process.
  procMount: by((type: string, site) => ignore(type !== 'Default', site), honour, honour),
  readOnlyRootFilesystem: by(honour, needsConfinement, refuseIfProcess),
});
