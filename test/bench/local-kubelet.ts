// The gateway's kubelet server in a process of its own, running commands right there: the baseline without MQTT.
import { KubeClient } from '../../dist/src/kube/client.js';
import { Credentials } from '../../dist/src/kube/credentials.js';
import { KubeletServer } from '../../dist/src/kubelet/server/server.js';
import { createLogger } from '../../dist/src/telemetry/logger.js';
import { createTelemetry } from '../../dist/src/telemetry/telemetry.js';
import { localBackend } from '../support/local-backend.ts';

const [kubeconfig, port] = process.argv.slice(2);
const server = new KubeletServer({
  host: '127.0.0.1',
  port: Number(port),
  advertiseAddress: '127.0.0.1',
  certificate: { kind: 'self-signed' },
  api: new KubeClient(Credentials.load({ kubeconfig })),
  backend: localBackend({ nodeName: 'local' }),
  telemetry: createTelemetry(createLogger('info')),
});
await server.listen();
await server.run(new AbortController().signal);
