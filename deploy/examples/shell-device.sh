#!/bin/sh
# A device with a job and a sensor. Usage: shell-device.sh NAMESPACE/NAME MOSQUITTO_OPTIONS...
device=$1 name= sensor=
shift
options="-u $device -q 1 $*"
uptime_ms() { jq -R 'split(" ")[0] | tonumber * 1000 | floor' /proc/uptime; }
send() { jq -nc --arg sid "$sid" "$@" | jq -c ".uptimeMs = $(uptime_ms)" | mosquitto_pub $options -t "motelet/$device/json/msg" -s; }
field() { printf '%s' "$message" | jq -r "$1"; }
load() { cut -d' ' -f1 /proc/loadavg; }
status='{name: $name, state: "CONNECTED", properties: {load: $load}}'

mosquitto_sub $options -t "motelet/$device/json/cmd" | while read -r message; do
  sid=$(field .sid)
  case $(field "if (.expiresAtMs // infinite | tonumber) < $(uptime_ms) then \"expired\" else .kind end") in
  expired) send '{kind: "ERROR", $sid, body: {kind: "EXPIRED", description: "the command came too late"}}' ;;
  NODE_INFO_GET)
    send '{kind: "NODE_STATUS", $sid, body: {systemInfo: {os: "linux"}, agent: {name: "shell", allow: ["host"]}}}' ;;
  EXEC)
    send '{kind: "DATA", $sid, complete: false}'
    output=$(eval "$(field '.body | ["env"] + (.envs // {} | to_entries | map(.key + "=" + .value)) + .command | @sh')" 2>&1 </dev/null)
    code=$?
    send --arg text "$output" '{kind: "DATA", $sid, text: ($text + "\n"), complete: false}'
    if [ $code = 0 ]; then send '{kind: "DATA", $sid}'; else send "{kind: \"ERROR\", \$sid, body: {code: $code}}"; fi ;;
  PERIPHERAL_LIST | PERIPHERAL_DELETE)
    if [ "$(field "(.body.peripheralNames // [\"$name\"]) | any(. == \"$name\")")" = true ]; then kill $sensor 2>/dev/null; name=; fi
    send '{kind: "PERIPHERAL_STATUS_LIST", $sid}' ;;
  PERIPHERAL_ENSURE)
    if [ "${name:=$(field .body.name)}" != "$(field .body.name)" ]; then
      send '{kind: "ERROR", $sid, body: {description: "its only sensor is taken"}}'
      continue
    fi
    kill $sensor 2>/dev/null
    report() { send --arg name "$name" --arg load "$(load)" "{kind: \"PERIPHERAL_STATUS\", \$sid, body: $status}"; }
    report
    (sid=0; while sleep 10 && report; do :; done) &
    sensor=$! ;;
  BAD_MESSAGE | REJECT) echo "$message" >&2 ;;
  *) send '{kind: "ERROR", $sid, body: {kind: "NOT_SUPPORTED"}}' ;;
  esac
done
