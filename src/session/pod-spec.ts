/**
 * A pod as a device needs it: every reference is resolved, and only what its containers use is left.
 * A dialect must encode equal specs to equal bytes, so the order of lists and of keys matters.
 */
export interface PodSpec {
  uid: string;
  namespace: string;
  name: string;
  /** Its name stands for one run, so another pod of this name is the same job. */
  onceByName?: boolean;
  /** Always, OnFailure or Never. */
  restartPolicy?: string;
  graceSeconds: number;
  /** Counted from its start; 0 is none. */
  deadlineSeconds: number;
  /** Init containers and sidecars in their order, then the others. */
  containers: ContainerSpec[];
  /** Those that a container mounts. */
  volumes: VolumeSpec[];
  hostAliases?: { address: string; names?: string[] }[];
  services?: OfferedService[];
  /** Only for a lender, whose own scheduler places the pod: quantities, by resource. */
  requests?: Record<string, string>;
  /** Set if its containers have images. Otherwise they are processes, and the fields below apply. */
  sandbox?: Sandbox;
  fsGroup?: number;
  /** The supplementary groups, with `fsGroup` among them. */
  groups?: number[];
  /** It must be in no other group. */
  strictGroups?: boolean;
  /** It may name no user or group of the device, whatever the device's owner allows. */
  noAccounts?: boolean;
}

export interface ContainerSpec {
  name: string;
  role: 'main' | 'init' | 'sidecar';
  /** While this is set the container cannot be started, and waits with it as the message. */
  configError?: string;
  /** With an image, it replaces the entrypoint unless it is empty. */
  command?: string[];
  env?: Record<string, string>;
  workingDir?: string;
  stdin?: boolean;
  stdinOnce?: boolean;
  tty?: boolean;
  uid?: number;
  gid?: number;
  runAsNonRoot?: boolean;
  privileged?: boolean;
  /** In place of the pod's. */
  restartPolicy?: string;
  restartPolicyRules?: { exitCodes?: { operator: string; values?: number[] } }[];
  startupProbe?: Probe;
  livenessProbe?: Probe;
  readinessProbe?: Probe;
  postStart?: Action;
  preStop?: Action;
  /** Undefined for Kubernetes's default. */
  terminationMessagePath?: string;
  terminationMessageFromLogs: boolean;
  /** Unless it writes one itself, its termination message is the end of its output, however it ends. */
  terminationMessageIsOutput: boolean;
  mounts: Mount[];
  /** The names of the peripherals that it has been given. */
  peripherals?: string[];
  /** Only for a lender: quantities, by resource. */
  requests?: Record<string, string>;
  limits?: Record<string, string>;
  /** Set in a pod with a sandbox. */
  oci?: ImageSettings;
  /** For a process, if it asks for any. */
  confinement?: Confinement;
}

/** What a probe or a hook does. Exactly one part is set. Without a host, it is the pod's own address. */
export interface Action {
  exec?: string[];
  http?: {
    host?: string;
    port: number;
    path?: string;
    tls: boolean;
    headers: { name: string; value: string }[];
  };
  tcp?: { host?: string; port: number };
  sleepSeconds?: number;
}

export interface Probe {
  action: Action;
  initialDelaySeconds?: number;
  periodSeconds?: number;
  timeoutSeconds?: number;
  successThreshold?: number;
  failureThreshold?: number;
  /** For a container that this probe ends; 0 is the pod's. */
  graceSeconds: number;
}

/** How one container runs from its image. Capabilities are in capitals, without "CAP_", and a limit of 0 is none. */
export interface ImageSettings {
  image?: string;
  /** Always, IfNotPresent or Never. */
  pullPolicy?: string;
  /** Only those for this image's registry, to be tried in order. */
  logins?: RegistryLogin[];
  args?: string[];
  memoryLimitBytes: number;
  cpuLimitMillis: number;
  cpuRequestMillis: number;
  readOnlyRoot?: boolean;
  noNewPrivileges: boolean;
  addCapabilities: string[];
  dropCapabilities: string[];
  withoutSeccomp: boolean;
  withoutApparmor: boolean;
  stopSignal?: string;
}

export interface RegistryLogin {
  username?: string;
  password?: string;
  identityToken?: string;
}

export interface Confinement {
  readOnlyRoot?: boolean;
  noNewPrivileges: boolean;
  dropCapabilities: string[];
  /** Exceptions to those. A process gains none by this. */
  keepCapabilities: string[];
}

/** What the containers of a pod share, as in the CRI. */
export interface Sandbox {
  hostname: string;
  /** Its other names in /etc/hosts. */
  aliases: string[];
  hostNetwork?: boolean;
  hostPid?: boolean;
  hostIpc?: boolean;
  sharePid?: boolean;
  /** For its addresses, in CIDR notation. With none the device picks a private one. */
  ranges?: string[];
  /** The protocol is in lower case. */
  ports: { containerPort: number; hostPort: number; protocol: string; hostAddress?: string }[];
  /** Unless `alone`, these add to the device's own settings. Options are as resolv.conf has them. */
  dns: { alone: boolean; servers?: string[]; searches?: string[]; options?: string[] };
  sysctls: Record<string, string>;
  fsGroup?: number;
  groups?: number[];
}

export interface Mount {
  volume: string;
  path: string;
  subPath?: string;
  readOnly?: boolean;
  /** None, HostToContainer or Bidirectional. */
  propagation?: string;
}

/** Exactly one of `emptyDir`, `files` and `hostPath` is set. */
export interface VolumeSpec {
  name: string;
  /** Why it has no content. Files that the device has written stay; otherwise the pod waits. */
  problem?: string;
  emptyDir?: { inMemory: boolean; sizeBytes: number };
  /** A ConfigMap, Secret, downwardAPI or projected volume. */
  files?: { secret: boolean; files?: { path: string; mode: number; content: Uint8Array }[] };
  hostPath?: HostPath;
}

export interface HostPath {
  path?: string;
  /** As Kubernetes names it, such as DirectoryOrCreate. */
  type?: string;
  /** A local PersistentVolume, which is given to the pod's fsGroup. */
  persistent?: boolean;
}

/** A Service that the pod reaches through the gateway, at a loopback address of the device. */
export interface OfferedService {
  /** `<namespace>/<name>`. */
  key: string;
  address: string;
  names: string[];
  ports: number[];
}
