#!/usr/bin/env bash
# Run by tests/system/limits inside the virtual machine, as an ordinary user. Each limit is set
# beside the same job without it.
set -euo pipefail
exec 2>&1
PATH=$PWD:$PATH

# expect WHAT TASK JQ_CONDITION
expect() {
  local status
  bgctl wait --timeout 2m "$2" 2>/dev/null || true
  status=$(bgctl status --json "$2" | jq --arg output "$(bgctl log "$2")" '. + {$output}')
  if jq -e "def mib: . * 1048576; $3" <<<"$status" >/dev/null; then
    echo "ok: $1"
  else
    echo "FAILED: $1: $3"
    echo "$status"
    exit 1
  fi
}

hog=(dd if=/dev/zero of=/dev/null bs=96M count=1 iflag=fullblock)
# systemd-oomd takes its time, so this one stalls beside the others, in a slice that they do not use.
systemctl --user set-property --runtime bgctl_gentle.slice \
  MemoryHigh=24M ManagedOOMMemoryPressure=kill ManagedOOMMemoryPressureLimit=1%
stalled=$(bgctl run --gentle -c "while :; do ${hog[*]}; done")

expect "a task under its memory limit completes, and its peak is kept" \
  "$(bgctl run --memory 256M -- "${hog[@]}")" \
  '.backend == "systemd" and .state == "completed" and .memory_peak >= (96 | mib) and .memory_peak < (128 | mib)'
expect "--memory kills, and the end is reported as oom with the limit" \
  "$(bgctl run --memory 48M --inbox starved -- "${hog[@]}")" \
  '.state == "failed" and .reason == "oom" and .signal == 9 and (.detail | contains("48 MiB")) and .memory_peak <= (49 | mib)'
expect "so is a task that fails because a child of it was killed" \
  "$(bgctl run --memory 48M -c "${hog[*]} || exit 3")" \
  '.reason == "oom" and .exit_code == 3'
bgctl wakes --json --inbox starved | jq -se 'length == 1 and (.[0].text | contains("48 MiB"))' >/dev/null
echo "ok: the one wake names the limit"

# It uses one second of CPU time, however fast the machine, and prints how many milliseconds that took.
# shellcheck disable=SC2016
spin='began=${EPOCHREALTIME/./}; (ulimit -t 1; while :; do :; done) & wait 2>/dev/null
  echo $(((${EPOCHREALTIME/./} - began) / 1000))'
expect "CPU time is kept" "$(bgctl run -c "$spin")" '.cpu_seconds >= 0.9 and .cpu_seconds < 5'
# A slow machine would pass a test of time alone, so the kernel must also say that it held the task back.
# shellcheck disable=SC2016
throttled='sed -n "s/^nr_throttled //p" "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpu.stat"'
expect "--cpus 0.2 makes a second of work take five" \
  "$(bgctl run --cpus 0.2 -c "$spin; $throttled")" \
  '.output | split("\n")[-2:] | map(tonumber) | .[0] >= 4000 and .[1] > 0'

forks='
import os, signal
children = []
try:
    while len(children) < 20:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
print(1 + len(children))
for child in children:
    os.kill(child, signal.SIGKILL)
'
expect "a task has as many processes as it likes" "$(bgctl run -- python3 -Sc "$forks")" '.output == "21"'
expect "--max-procs 5 allows five, and no more" \
  "$(bgctl run --max-procs 5 -- python3 -Sc "$forks")" '.state == "completed" and .output == "5"'

systemd-run --user --quiet --unit hog -p MemoryMax=48M -p MemorySwapMax=0 \
  sh -c "until test -e $HOME/go; do sleep 0.2; done; exec ${hog[*]}"
watch=$(bgctl watch --unit hog)
touch ~/go
expect "a watched unit's end by the OOM killer is reported as oom" "$watch" '.state == "failed" and .reason == "oom"'

expect "a kill of the whole unit by systemd-oomd is reported as oom" "$stalled" \
  '.state == "failed" and .reason == "oom" and .signal == 9 and .memory_peak == null'
systemctl --user set-property --runtime bgctl_gentle.slice MemoryHigh=infinity ManagedOOMMemoryPressure=auto

# What a task gets of one CPU, in percent, beside a program of the desktop's.
endless=(taskset -c 0 bash -c 'echo up; while :; do :; done')
systemd-run --user --quiet --unit desktop --slice app.slice "${endless[@]}"
gentle=$(bgctl run --gentle -- "${endless[@]}")
bgctl wait --for up "$gentle" >/dev/null
pids=("$(bgctl status --json "$gentle" | jq .pid)" "$(systemctl --user show --value -p MainPID desktop)")
ticks() { awk '{ printf "%d ", $14 + $15 }' "/proc/${pids[0]}/stat" "/proc/${pids[1]}/stat"; }
share=$({ ticks; sleep 2; ticks; } | awk '{ print int(100 * ($3 - $1) / ($3 - $1 + $4 - $2)) }')
systemctl --user stop desktop
bgctl stop "$gentle" >/dev/null 2>&1
expect "--gentle gives way to the desktop, and takes $share%" "$gentle" "$share < 20"

# A limit on the tasks' slice stands for a small machine, since filling all of an emulated one takes minutes.
systemctl --user set-property --runtime bgctl.slice MemoryMax=120M MemorySwapMax=0
bgctl group set four --slots 4 >/dev/null
third='exec python3 -Sc "
import fcntl
memory = b\"x\" * (40 << 20)
fcntl.flock(open(\"gate\"), fcntl.LOCK_SH)"'
exec {gate}>gate

# four WHAT JQ_WHILE_HELD JQ_AT_THE_END [OPTION...] starts four of it, which keep their memory until the
# first condition holds.
four() {
  local ids=() deadline=$((SECONDS + 60))
  holds() { bgctl list --json "${ids[@]}" | jq -e "$1" >/dev/null; }
  flock "$gate"
  for _ in 1 2 3 4; do
    ids+=("$(bgctl run --group four "${@:4}" -c "$third")")
  done
  until holds "$2" || ((SECONDS > deadline)); do sleep 0.2; done
  flock --unlock "$gate"
  bgctl wait --timeout 1m "${ids[@]}" >/dev/null 2>&1 || true
  if ((SECONDS > deadline)) || ! holds "$3"; then
    echo "FAILED: $1"
    bgctl list --json "${ids[@]}"
    exit 1
  fi
  echo "ok: $1"
}
expect "a command that takes a third of the memory completes alone" "$(bgctl run -c "$third")" '.state == "completed"'
four "four of it in a four-slot group take turns, with no size given" \
  'map(.state) == ["running", "running", "queued", "queued"] and (.[2].waiting_for | contains("learnt"))' \
  'all(.state == "completed")'
four "without reservations, they are killed" 'any(.reason == "oom")' 'any(.reason == "oom")' --reserve 0

# An attempt at 48 MiB is killed, and the next says what it was given.
retried=$(bgctl run --group four --memory 48M --retries 1 -c \
  "test -e ~/again || { touch ~/again; exec ${hog[*]}; }; bgctl status --json \$BGCTL_TASK_ID | jq .reserved")
expect "an OOM kill doubles the reservation" "$retried" '.output | tonumber | . > (80 | mib) and . < (100 | mib)'
