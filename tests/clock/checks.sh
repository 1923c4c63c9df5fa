# shellcheck shell=bash
# Runs in the virtual machine, whose clock may be set.
set -eu
export PATH=/mnt:$PATH BGCTL_HOME=~/clock
expect() {
  [[ $2 == "$3" ]] || { echo "FAILED: $1: got '$2', expected '$3'"; exit 1; }
  echo "ok: $1"
}
state() { bgctl status "$1" --json | jq -r .state; }

long=$(bgctl run --timeout 1h sleep 9999)
timed=$(bgctl run --at "$(date -d '+1 day' '+%F %R')" -c 'echo >>~/starts')
./.date -s '+2 days' >/dev/null
bgctl wait --timeout 60 "$timed"
expect "a start time comes when the clock is set past it" "$(state "$timed")" completed
expect "a timeout does not" "$(state "$long")" running

short=$(bgctl run --timeout 3s sleep 9999)
./.date -s '-5 days' >/dev/null
bgctl wait --timeout 60 "$short" 2>/dev/null || true
expect "a timeout is not put off when the clock is set back" "$(state "$short")" timed_out
kill -9 "$(bgctl daemon status --json | jq .pid)"
bgctl stop "$long" 2>/dev/null
bgctl wait "$(bgctl run true)"
expect "nothing started twice" "$(wc -l <~/starts)" 1
expect "each end woke once" "$(bgctl wakes --json | jq -sc 'map(.task) | sort')" "[1,2,3,4]"
