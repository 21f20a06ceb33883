import { SEGMENT_BYTES } from '../pods/run-directories.ts';

/**
 * Copies its input into the segments of the log $1, so that it is kept and bounded while no agent runs.
 * dd writes each read at once, and returns after a few.
 *
 * What a full disk will not take is noted as a gap, by a name that `GapFiles` reads. dd does not say how large
 * the read was that it failed to write, so from then on each read is also measured, until one fits again.
 */
export const LOGGER = `umask 077; at=0 file=$1 older= size=0 missing=
while :; do
  before=$size shape=
  if [ -n "$missing" ]; then
    shape=$(dd bs=64k count=1 | tee -a "$file" | tr -c '\\n' x; echo .)
    [ "$shape" != . ] || exit
  elif report=$(dd bs=4k count=128 2>&1 >>"$file"); then
    case $report in 0+0*) exit;; esac
  else
    missing=0 lost=0 count=least ending=whole note=
  fi
  size=$(wc -c <"$file") || size=0
  if [ -n "$shape" ]; then
    missing=$((\${#shape} - 1 - size + before))
    [ "$missing" -gt 0 ] || missing=
    [ "$size" -eq "$before" ] || lost=0 count=exact note=
    case $shape in *x.) ending=cut;; *) ending=whole;; esac
  fi
  if [ -n "$missing" ]; then
    lost=$((lost + missing))
    name=$1.lost.$((at + size)).disk.$lost.$count.$ending
    { mv "$note" "$name" || true >"$name"; } && note=$name
  fi
  [ "$size" -ge ${SEGMENT_BYTES} ] || continue
  [ -z "$older" ] || rm -f "$older" "$older.times" "$older.line"
  at=$((at + size)) older=$file size=0
  file=$1.$at
  [ "$(tail -c 1 "$older" | wc -l)" -eq 0 ] || true >"$file.line"
  true >>"$file" || rm -f "$older" "$older.times" "$older.line"
done`;
