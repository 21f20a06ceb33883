import { hostname } from 'node:os';
import { EmbeddedBroker } from '../broker/embedded/embedded-broker.ts';
import { ExternalBroker, type ConnectionHandler } from '../broker/external/external-broker.ts';
import type { CaController } from '../identity/ca-controller.ts';
import { Enrolment } from '../identity/enrolment.ts';
import { Joins } from '../identity/joins.ts';
import { ServerCertificate } from '../identity/server-certificate.ts';
import { followShard } from './broker-shard.ts';
import { certificateRenewals } from '../controllers/certificates/certificate-renewals.ts';
import type { Cluster } from '../controllers/cluster.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import { ENROL_USER } from '../protocol/join-token.ts';
import { isOwnedOrClaiming } from '../sharding/ownership.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { isSecure, type GatewaySettings } from './settings.ts';
import type { Runnable } from './manager.ts';
import type { AuthHooks } from '../broker/auth-hooks.ts';
import type { Dialects } from './dialects.ts';

export interface DevicePortParts {
  settings: GatewaySettings;
  telemetry: Telemetry;
  cluster: Cluster;
  ca: CaController;
  virtualNodes: VirtualNodes;
  dialects: Dialects;
}

/** For clients that check the name that they dial. A device that has joined checks none of these. */
function serverNames({ tlsName = [], listen, advertiseAddress }: GatewaySettings): string[] {
  const own = [
    'localhost',
    '127.0.0.1',
    '::1',
    hostname(),
    advertiseAddress,
    ...listen.map(({ host }) => host),
  ];
  return [...new Set([...tlsName, ...own])].filter(
    (name) => /^[\w*.:-]+$/.test(name) && name !== '0.0.0.0' && name !== '::',
  );
}

/** The broker with all that decides who gets in: its certificates, logins and enrolment. It listens nowhere yet. */
export async function prepareBroker(
  parts: DevicePortParts,
): Promise<{ broker: EmbeddedBroker; keepers: Runnable[] }> {
  const { settings, telemetry, cluster, ca, virtualNodes, dialects } = parts;
  const { log, faults } = telemetry;
  const { tls: supplied, certLifetime: lifetimeMs } = settings;
  const joins = new Joins({
    ...cluster,
    isNodeNameTaken: (name) => cluster.nodes.get(name) !== undefined || virtualNodes.wanting(name).size > 0,
  });
  const enrolment = new Enrolment({ ca, logins: virtualNodes.logins, joins, lifetimeMs, log });
  const authHooks: AuthHooks = {
    login: (attempt) =>
      attempt.username === ENROL_USER ? enrolment.answer(attempt) : virtualNodes.admission.login(attempt),
    refused: (device, cause) => virtualNodes.get(device)?.dispatch({ type: 'refused', cause }),
    connected: (connection, scheme) => dialects.connected(connection, scheme),
    expectedDialect: ({ device }) => virtualNodes.admission.expectedDialect(device),
    admit: (connection) => virtualNodes.admission.admit(connection),
    opened: (space) => dialects.opened(space),
    relay: (publisher, payload, scheme) => dialects.relay(publisher, payload, scheme),
  };
  const broker = new EmbeddedBroker({
    authHooks,
    schemes: dialects.schemes,
    faults,
    balancers: settings.proxyProtocolFrom ?? [],
  });
  virtualNodes.onChange(({ virtual, what }) => {
    // A session that has just opened has yet to claim its device.
    const isElsewhere = !isOwnedOrClaiming(virtual.ownership) && !virtual.newestSession;
    if (what === 'removed' || isElsewhere) broker.dropRetained(virtual.key);
  });
  await ca.sync().catch((error: unknown) => {
    // Devices with passwords can do without it, and it is tried again.
    if (!supplied && settings.listen.some(isSecure)) throw error;
  });
  const use = broker.identity.useOwn.bind(broker.identity);
  const certificate = new ServerCertificate({
    ca,
    hosts: serverNames(settings),
    lifetimeMs,
    log,
    use,
  });
  await certificate.renew();
  const keepers: Runnable[] = [ca, certificate, certificateRenewals({ virtualNodes, ca, enrolment, log })];
  if (supplied) {
    broker.identity.useSupplied(supplied.pair);
    keepers.push(supplied.following((pair) => broker.identity.useSupplied(pair), log));
  }
  return { broker, keepers };
}

/** The client of the --broker, which has been tried once and is not yet running. */
export async function prepareExternalBroker({
  settings,
  telemetry,
  cluster,
  virtualNodes,
  dialects,
}: DevicePortParts): Promise<Runnable | undefined> {
  if (!settings.externalBroker) return undefined;
  const handler: ConnectionHandler = {
    schemes: dialects.schemes,
    connected: (connection, scheme) => dialects.connected(connection, scheme),
    reachesBroker(reachesBroker) {
      cluster.replicas.announce({ reachesBroker });
      if (!reachesBroker)
        for (const virtual of virtualNodes.values()) virtual.dispatch({ type: 'gracePeriod' });
    },
  };
  const broker = new ExternalBroker(settings.externalBroker, handler, telemetry);
  await broker.client.check();
  followShard(broker, virtualNodes, cluster.replicas);
  return broker.client;
}
