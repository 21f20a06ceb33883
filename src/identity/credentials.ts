import * as z from 'zod';
import { jsonAnnotation } from '../kube/applied-fields.ts';
import { specPatch, type SpecPatch } from '../kube/overrides.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { GROUP } from '../resources/names.ts';

/** On an EdgeDevice: a command's change to its credentials, until the gateway has that on record. */
export const CHANGE_ANNOTATION = `${GROUP}/credentials`;

const KEY = 'key:';
const PASSWORD = 'password:';

const list = z
  .array(z.string().regex(/^((key|password):sha256:[0-9a-f]{64}|password:scrypt:[0-9a-f]{32}:[0-9a-f]{64})$/))
  .default([]);

const change = z.object({
  version: z.literal(1),
  /** A copy of the annotation on another EdgeDevice revokes, and does nothing else. */
  uid: z.string(),
  grant: list,
  revoke: list,
  /** Also revokes all that only the record knows. */
  revokeOthers: z.boolean().optional(),
  approve: z.boolean().optional(),
});

export type CredentialChange = Omit<z.input<typeof change>, 'version' | 'uid'>;

export const keyCredential = (fingerprint: string): string => KEY + fingerprint;
export const passwordCredential = (hash: string): string => PASSWORD + hash.toLowerCase();

export function passwordHashesIn(credentials: string[]): string[] {
  return credentials.filter((each) => each.startsWith(PASSWORD)).map((each) => each.slice(PASSWORD.length));
}

export function listedBy({ spec: { auth } }: Pick<EdgeDevice, 'spec'>): string[] {
  return union(auth.publicKeys.map(keyCredential), auth.passwordHashes.map(passwordCredential));
}

export const union = (...lists: string[][]): string[] => [...new Set(lists.flat())];
export const without = (all: string[], others: string[]): string[] =>
  all.filter((each) => !others.includes(each));

export function pendingChangeOf(device: EdgeDevice): Omit<z.output<typeof change>, 'version' | 'uid'> {
  const given = jsonAnnotation(device, CHANGE_ANNOTATION);
  const pending = given === undefined ? undefined : change.safeParse(given).data;
  return pending?.uid === device.metadata.uid ? pending : { grant: [], revoke: pending?.revoke ?? [] };
}

/** Adds the change to any that is pending. The spec shows it too, in the fields that no manifest sets. */
export function credentialPatch(device: EdgeDevice, next: CredentialChange, spec: object): SpecPatch {
  const pending = pendingChangeOf(device);
  const { grant = [], revoke = [], revokeOthers } = next;
  const ended = without(union(revoke, revokeOthers ? union(listedBy(device), pending.grant) : []), grant);
  const merged: z.input<typeof change> = {
    version: 1,
    uid: device.metadata.uid,
    grant: without(union(pending.grant, grant), ended),
    revoke: union(pending.revoke, ended),
    revokeOthers: revokeOthers ?? pending.revokeOthers,
    approve: next.approve ?? pending.approve,
  };
  const patch = specPatch(device, spec);
  patch.metadata.annotations[CHANGE_ANNOTATION] = JSON.stringify(merged);
  return patch;
}
