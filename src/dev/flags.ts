import { join } from 'node:path';
import { type Credentials, FRONT_PROXY_USER } from './credentials.ts';
import type { Layout } from './layout.ts';
import { ETCD_ARCHITECTURE_ENV } from './programs.ts';

/**
 * Unix sockets in `layout.etcd`, where etcd and the API server run. etcd 3.4 takes only names of this shape,
 * and a whole path could be too long for a socket.
 */
export const ETCD_SOCKET = 'localhost:2379';
const ETCD_URL = `unix://${ETCD_SOCKET}`;
const ETCD_PEER_URL = 'unix://localhost:2380';

export const etcdData = (layout: Layout): string => join(layout.etcd, 'data');

export function etcdFlags(layout: Layout): string[] {
  return [
    `--data-dir=${etcdData(layout)}`,
    `--listen-client-urls=${ETCD_URL}`,
    `--advertise-client-urls=${ETCD_URL}`,
    `--listen-peer-urls=${ETCD_PEER_URL}`,
    `--initial-advertise-peer-urls=${ETCD_PEER_URL}`,
    `--initial-cluster=default=${ETCD_PEER_URL}`,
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
  const { apiServer, frontProxyClient, kubeletClient, tokenSigning } = credentials;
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
    `--etcd-servers=${ETCD_URL}`,

    `--client-ca-file=${credentials.ca.certFile}`,
    '--authorization-mode=Node,RBAC',
    '--enable-admission-plugins=NodeRestriction',
    '--service-account-issuer=https://kubernetes.default.svc.cluster.local',
    `--service-account-key-file=${tokenSigning.publicKeyFile}`,
    `--service-account-signing-key-file=${tokenSigning.privateKeyFile}`,

    `--kubelet-client-certificate=${kubeletClient.certFile}`,
    `--kubelet-client-key=${kubeletClient.keyFile}`,
    '--kubelet-preferred-address-types=InternalIP,ExternalIP',

    `--proxy-client-cert-file=${frontProxyClient.certFile}`,
    `--proxy-client-key-file=${frontProxyClient.keyFile}`,
    `--requestheader-client-ca-file=${credentials.frontProxyCa.certFile}`,
    `--requestheader-allowed-names=${FRONT_PROXY_USER}`,
    '--requestheader-username-headers=X-Remote-User',
    '--requestheader-group-headers=X-Remote-Group',
    '--requestheader-extra-headers-prefix=X-Remote-Extra-',
    // No kube-proxy runs here, so cluster IPs lead nowhere.
    '--enable-aggregator-routing',
  ];
}

export function controllerManagerFlags(layout: Layout, { ca, tokenSigning }: Credentials): string[] {
  return [
    `--kubeconfig=${layout.controllerManagerKubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    `--root-ca-file=${ca.certFile}`,
    `--cluster-signing-cert-file=${ca.certFile}`,
    `--cluster-signing-key-file=${ca.keyFile}`,
    `--service-account-private-key-file=${tokenSigning.privateKeyFile}`,
    // It creates this directory, by default under /usr.
    `--flex-volume-plugin-dir=${join(layout.state, 'volume-plugins')}`,
  ];
}

export function schedulerFlags(layout: Layout): string[] {
  return [`--kubeconfig=${layout.schedulerKubeconfig}`, '--leader-elect=false', '--secure-port=0'];
}
