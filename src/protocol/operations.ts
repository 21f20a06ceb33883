// Of a peripheral's operations. Each failure begins with one of these three.
export const NOT_RUN = 'it did not run: ';
export const OUTCOME_UNKNOWN = 'outcome unknown: ';
export const DEVICE_ANSWERED = 'the device answered: ';

const MAX_DATA_BYTES = 16 * 1024;

/** Why the data cannot be sent, if so. */
export function dataProblem(data: string): string | undefined {
  const bytes = Buffer.byteLength(data);
  return bytes > MAX_DATA_BYTES
    ? `the data has ${bytes} bytes, over the limit of ${MAX_DATA_BYTES}`
    : undefined;
}
