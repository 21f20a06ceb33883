/** arhat names the signal only in words. These are Linux's signals 1 to 15. */
const GO_SIGNAL_NAMES = [
  'hangup',
  'interrupt',
  'quit',
  'illegal instruction',
  'trace/breakpoint trap',
  'aborted',
  'bus error',
  'floating point exception',
  'killed',
  'user defined signal 1',
  'segmentation fault',
  'user defined signal 2',
  'broken pipe',
  'alarm clock',
  'terminated',
];
const SIGKILL = 9;

export function signalNamedIn(message: string): number {
  return GO_SIGNAL_NAMES.findIndex((name) => message.startsWith(`signal: ${name}`)) + 1 || SIGKILL;
}
