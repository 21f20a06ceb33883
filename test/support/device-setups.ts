// Each kind of device is this machine, seen through a mount namespace in which programs or accounts differ.
export const ALICE = 4001;
export const SERIAL = 4002;
export const ACCOUNTS = `echo alice:x:${ALICE}:${ALICE}::/:/bin/sh | cat /etc/passwd - >/var/tmp/passwd
  echo serial:x:${SERIAL}: | cat /etc/group - >/var/tmp/group
  for name in passwd group; do mount --bind /var/tmp/$name /etc/$name; done`;
const replacing = (programs: string, other: string) =>
  `for name in ${programs}; do mount --bind $(which ${other}) $(which $name); done`;
export const DEVICES = {
  usual: '',
  busybox: replacing('unshare nsenter setpriv su sh mount', 'busybox'),
  bare: replacing('unshare', 'false'),
};
