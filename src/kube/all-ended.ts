/** As Promise.all, but a failure waits for the others, so that a retry meets no write that is still under way. */
export async function allEnded(work: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
