import { Option, type Command } from 'commander';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { namespaceName } from './resource-values.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export function withClusterFlags(command: Command, namespaceHelp: string): Command {
  return command
    .option(
      '--kubeconfig <file>',
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, or the pod's account)",
    )
    .option('--context <name>', 'the context to use from the kubeconfig')
    .option('-n, --namespace <name>', namespaceHelp, namespaceName);
}

export function gatewayNamespaceOption(): Option {
  return new Option('--gateway-namespace <name>', "the gateway's own namespace")
    .argParser(namespaceName)
    .default(GATEWAY_NAMESPACE);
}
