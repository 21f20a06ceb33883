import { allowedAddress, parseHostRule } from './allowed-hosts.ts';
import { allowedPath, parsePathRule } from './allowed-paths.ts';
import type { DiscoveryRule } from './discovery.ts';
import type { Access } from './driver-kit/driver.ts';

/** What the device's owner has said with the agent's flags. */
export interface PeripheralRules {
  /** Undefined allows all. */
  drivers: string[] | undefined;
  /** Globs. Each covers what is below it too. */
  paths: string[];
  /** Names, addresses or CIDRs, each with an optional :port. */
  hosts: string[];
  programs: Record<string, string[]>;
  discover: DiscoveryRule[];
}

/** Throws for a malformed rule. `root` is the directory that holds `sys` and `dev`. */
export function accessFor(
  rules: PeripheralRules,
  isDiscovered: (path: string) => boolean,
  root = '/',
): Access {
  const paths = {
    patterns: rules.paths.map(parsePathRule),
    isDiscovered,
    discovers: rules.discover.length > 0,
    root,
  };
  const hosts = rules.hosts.map(parseHostRule);
  const programs = new Map(Object.entries(rules.programs));
  return {
    path: (path) => allowedPath(paths, path),
    host: (host, port) => allowedAddress(hosts, host, port),
    program(name) {
      const command = programs.get(name);
      if (command) return [...command];
      throw new Error(
        `this device has no driver program ${JSON.stringify(name)}; its owner can add one with the agent's --peripheral-program NAME=COMMAND`,
      );
    },
  };
}
