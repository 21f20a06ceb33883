import { resolve } from 'node:path';
import { agentLog } from '../../devices/client/log.ts';
import { claimStateDirectory } from '../../devices/state/state-lock.ts';
import { GiveUp } from '../../devices/client/uplink.ts';
import { FleetStore } from '../fleet/store/fleet-store.ts';
import type { KubeClient } from '../kube/client.ts';
import { Credentials } from '../kube/credentials.ts';
import type { Selection } from '../kube/list-watch.ts';
import type { KubeObject, Node, Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { UNFINISHED_PODS } from '../kube/pod-facts.ts';
import { Informer } from '../kube/informer.ts';
import type { AllowedFeature } from '../protocol/vocabulary.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { NAMESPACE_KEY } from '../resources/names.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { recordAllocation, Overcommitted } from '../share/allocations.ts';
import type { LenderContext, Terms } from '../share/lender-context.ts';
import { lentEntries } from '../share/offer.ts';
import { forgetShare, forgetUnusedShare, guestNamespaceIn, hasShare } from '../share/share-file.ts';
import { Share, type Ending } from '../share/share.ts';
import { createLogger } from '../telemetry/logger.ts';
import { joiningFrom, required } from '../../devices/identity/credentials.ts';
import { VERSION } from '../package/version.ts';
import { unlessAborted } from '../protocol/unless-aborted.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { defaultStateDirectory } from '../command-line/state-directory.ts';
import { withCluster } from './with-cluster.ts';

const CLEARING_MS = 60_000;
const FAREWELLS: Record<Exclude<Ending, 'stopped'>, string> = {
  withdrawn: 'The offer is withdrawn.',
  'withdrawn unheard':
    'The offer is withdrawn here. The borrower did not confirm that, and drops its Nodes when the offer expires.',
  revoked: 'The borrower has revoked this peer; to share again, get a new token.',
};

export interface ShareFlags extends ClusterFlags {
  join?: string;
  name?: string;
  percent: number;
  selector?: LabelSelector;
  allow?: AllowedFeature[];
  price?: [string, string][];
  showImages?: string[];
  stateDir?: string;
  url?: string;
  proxy?: string;
  interval: number;
  keepalive: number;
}

function termsFrom(flags: ShareFlags, namespace: string, stateDirectory: string): Terms {
  const {
    percent,
    selector = {},
    allow = ['containers'],
    price = [],
    showImages: imagePrefixes = [''],
  } = flags;
  if (!allow.includes('containers') && !allow.includes('host'))
    throw new Error('no guest could run; --allow needs "containers", "host" or both');
  const guestNamespace = guestNamespaceIn(stateDirectory, namespace);
  return {
    namespace,
    guestNamespace,
    selector,
    percent,
    allow,
    prices: Object.fromEntries(price),
    imagePrefixes,
  };
}

/** Resolves once the watches are in. They run until `signal` aborts. */
async function watchLender(
  terms: Terms,
  client: KubeClient,
  credentials: Credentials,
  signal: AbortSignal,
): Promise<LenderContext> {
  const log = createLogger('info');
  const { namespace, guestNamespace } = terms;
  const selections = {
    devices: { path: pathOf('edgedevices', { namespace }) },
    nodes: { path: pathOf('nodes'), query: { labelSelector: `${NAMESPACE_KEY}=${namespace}` } },
    pods: { path: pathOf('pods'), query: { fieldSelector: `${UNFINISHED_PODS},spec.nodeName!=` } },
    guests: { path: pathOf('pods', { namespace: guestNamespace }) },
  };
  // A watch would retry for ever what waiting does not fix.
  await Promise.all(Object.values(selections).map(({ path }) => client.get(`${path}?limit=1`)));
  const watch = <T extends KubeObject>(selection: Selection): Informer<T> => {
    const watched = new Informer<T>(client, log, selection);
    void watched.run(signal);
    return watched;
  };
  const sources = {
    devices: watch<EdgeDevice>(selections.devices),
    nodes: watch<Node>(selections.nodes),
    pods: watch<Pod>(selections.pods),
  };
  const guestPods = watch<Pod>(selections.guests);
  await Promise.all([...Object.values(sources), guestPods].map(({ synced }) => synced));
  const store = new FleetStore({ ...sources, peripherals: { onChange() {} } });
  return { terms, client, credentials, store, devices: sources.devices, guestPods, log, deviceLog: agentLog };
}

async function lend(
  lender: LenderContext,
  flags: ShareFlags,
  stateDirectory: string,
  signal: AbortSignal,
): Promise<void> {
  const { client, terms } = lender;
  const identity = joiningFrom(flags, stateDirectory);
  const share = new Share({
    lender,
    identity,
    stateDirectory,
    intervalMs: flags.interval,
    keepaliveSeconds: Math.round(flags.keepalive / 1000),
    version: VERSION,
  });
  const hasJoined = identity.file.enrolled !== undefined;
  async function offer(): Promise<Ending> {
    if (!hasJoined && terms.percent === 0) return 'withdrawn';
    required(
      identity.file.enrolled ?? identity.token,
      '--join is missing: the borrower makes one with "motelet token create --peer"',
    );
    if (flags.selector && terms.percent > 0 && lentEntries(lender).length === 0)
      throw new Error(`no device of ${terms.namespace} matches -l, so nothing was changed; check it and -n`);
    await recordAllocation(client, terms, {
      percent: terms.percent,
      borrower: identity.file.enrolled?.url ?? identity.token?.url ?? '',
    });
    return share.run(signal);
  }
  const ending = await offer().catch(async (error: unknown) => {
    if (error instanceof GiveUp) await share.clear(0, signal);
    if (error instanceof GiveUp || (error instanceof Overcommitted && !hasJoined))
      forgetShare(stateDirectory);
    throw error;
  });
  if (ending === 'stopped') return;
  const isGone = await share.clear(CLEARING_MS, signal);
  forgetShare(stateDirectory);
  const rest = isGone
    ? 'Its guests and their namespace are gone.'
    : `The namespace ${terms.guestNamespace} goes once its guests' devices have stopped them.`;
  console.error(`${FAREWELLS[ending]} ${rest}`);
}

export async function runShare(flags: ShareFlags, signal: AbortSignal): Promise<void> {
  const stateDirectory = resolve(flags.stateDir ?? defaultStateDirectory('share'));
  if (!hasShare(stateDirectory) && flags.percent === 0)
    throw new Error(`${stateDirectory} holds no share to withdraw; check --state-dir`);
  const isNew = !hasShare(stateDirectory);
  const credentials = Credentials.load(flags);
  const watching = new AbortController();
  claimStateDirectory(stateDirectory, agentLog);
  try {
    await withCluster(flags, async (client, namespace) => {
      const terms = termsFrom(flags, namespace, stateDirectory);
      const lender = await unlessAborted(watchLender(terms, client, credentials, watching.signal), signal);
      await lend(lender, flags, stateDirectory, signal).finally(() => watching.abort());
    });
  } catch (error) {
    // Until it has a key nothing is entered under its name, and the next try may be for another namespace.
    if (isNew) forgetUnusedShare(stateDirectory);
    throw error;
  } finally {
    watching.abort();
    credentials.close();
  }
}
