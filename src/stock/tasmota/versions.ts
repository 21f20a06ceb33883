// Tasmota gives its version as a number and the image's name: `14.3.0(release-tasmota)`.

const numberOf = (version: string): string => version.split('(', 1)[0] as string;

/** An image that can do little more than fetch the full one. It bears that one's number. */
export const isMinimal = (version: string | undefined): boolean => /minimal|safeboot/i.test(version ?? '');

/** Discovery gives only the number, and the version must not change with the message that tells it. */
export const shownVersion = (version: string): string => (isMinimal(version) ? version : numberOf(version));

/** `wanted` is an operator's, with or without the image's name. */
export function isVersion(version: string, wanted: string): boolean {
  return !isMinimal(version) && [version, numberOf(version)].includes(wanted.replace(/^v/, ''));
}
