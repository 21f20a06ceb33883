import type { User } from './kubeconfig.ts';

/** Node.js sends a header's characters as single bytes, and the API server reads UTF-8. */
const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

/** A key such as example.com/team is no header name as it stands. */
function escapeKey(key: string): string {
  return encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
}

export function impersonationHeaders(user: User): Record<string, string[]> {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const headers: [string, string[]][] = [
    ['Impersonate-User', user.as ? [user.as] : []],
    ['Impersonate-Uid', user['as-uid'] ? [user['as-uid']] : []],
    ['Impersonate-Group', user['as-groups'] ?? []],
    ...extras.map(([key, values]): [string, string[]] => [`Impersonate-Extra-${escapeKey(key)}`, values]),
  ];
  return Object.fromEntries(
    headers.filter(([, values]) => values.length > 0).map(([name, values]) => [name, values.map(asBytes)]),
  );
}
