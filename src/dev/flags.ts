import { join } from 'node:path';
import { type Credentials, FRONT_PROXY_USER } from './credentials.ts';
import type { Layout } from './layout.ts';
import { ETCD_ARCHITECTURE_ENV } from './programs.ts';

/** etcd demands a client certificate: whoever can write to it can run commands on every device. */
export function etcdFlags(layout: Layout, { etcdAuthority, etcdServer }: Credentials): string[] {
  const clientUrl = `https://127.0.0.1:${layout.etcdPort}`;
  const peerUrl = `https://127.0.0.1:${layout.etcdPeerPort}`;
  return [
    `--data-dir=${join(layout.state, 'etcd')}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    ...['', 'peer-'].flatMap((side) => [
      `--${side}cert-file=${etcdServer.certFile}`,
      `--${side}key-file=${etcdServer.keyFile}`,
      `--${side}trusted-ca-file=${etcdAuthority.certFile}`,
      `--${side}client-cert-auth`,
    ]),
    '--enable-grpc-gateway=false',
    // A lone member still waits out an election timeout before it serves.
    '--election-timeout=500',
    '--logger=zap',
  ];
}

export function etcdEnvironment(): NodeJS.ProcessEnv {
  // etcd refuses to start when one of the user's variables repeats a flag.
  const inherited = Object.keys(process.env).filter((name) => name.startsWith('ETCD_'));
  return {
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    ...ETCD_ARCHITECTURE_ENV,
    // As a flag this would stop the early 3.4 releases, which lack it.
    ETCD_UNSAFE_NO_FSYNC: 'true',
  };
}

export function apiServerFlags(layout: Layout, credentials: Credentials): string[] {
  const { apiServer, etcdClient, frontProxyClient, kubeletClient, tokenSigning } = credentials;
  return [
    '--bind-address=127.0.0.1',
    `--secure-port=${layout.apiServerPort}`,
    '--advertise-address=127.0.0.1',
    // Endpoints may not hold a loopback address.
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--allow-privileged',
    `--tls-cert-file=${apiServer.certFile}`,
    `--tls-private-key-file=${apiServer.keyFile}`,

    `--etcd-servers=https://127.0.0.1:${layout.etcdPort}`,
    `--etcd-cafile=${credentials.etcdAuthority.certFile}`,
    `--etcd-certfile=${etcdClient.certFile}`,
    `--etcd-keyfile=${etcdClient.keyFile}`,

    `--client-ca-file=${credentials.authority.certFile}`,
    '--authorization-mode=Node,RBAC',
    '--enable-admission-plugins=NodeRestriction',
    '--service-account-issuer=https://kubernetes.default.svc.cluster.local',
    `--service-account-key-file=${tokenSigning.publicKeyFile}`,
    `--service-account-signing-key-file=${tokenSigning.privateKeyFile}`,

    `--kubelet-client-certificate=${kubeletClient.certFile}`,
    `--kubelet-client-key=${kubeletClient.keyFile}`,
    '--kubelet-preferred-address-types=InternalIP',

    `--proxy-client-cert-file=${frontProxyClient.certFile}`,
    `--proxy-client-key-file=${frontProxyClient.keyFile}`,
    `--requestheader-client-ca-file=${credentials.frontProxyAuthority.certFile}`,
    `--requestheader-allowed-names=${FRONT_PROXY_USER}`,
    '--requestheader-username-headers=X-Remote-User',
    '--requestheader-group-headers=X-Remote-Group',
    '--requestheader-extra-headers-prefix=X-Remote-Extra-',
    // No kube-proxy runs here, so cluster IPs lead nowhere.
    '--enable-aggregator-routing',
  ];
}

export function controllerManagerFlags(layout: Layout, { authority, tokenSigning }: Credentials): string[] {
  return [
    `--kubeconfig=${layout.controllerManagerKubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    `--root-ca-file=${authority.certFile}`,
    `--cluster-signing-cert-file=${authority.certFile}`,
    `--cluster-signing-key-file=${authority.keyFile}`,
    `--service-account-private-key-file=${tokenSigning.privateKeyFile}`,
    // It creates this directory, by default under /usr.
    `--flex-volume-plugin-dir=${join(layout.state, 'volume-plugins')}`,
  ];
}

export function schedulerFlags(layout: Layout): string[] {
  return [`--kubeconfig=${layout.schedulerKubeconfig}`, '--leader-elect=false', '--secure-port=0'];
}
