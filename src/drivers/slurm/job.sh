#!/bin/bash -p
# What Slurm runs for a bgctl task. It leaves the task's output and end in the job's folder, since
# Slurm may keep no accounts. With -p, bash neither reads nor drops the task's shell settings.
bgctl_folder=@FOLDER@
bgctl_cwd=@CWD@
set -- @ARGV@

bgctl_record() {
  echo "$*" >"$bgctl_folder/exit.new" && command -p mv "$bgctl_folder/exit.new" "$bgctl_folder/exit"
}

# Only one job runs the task, however many were submitted. A requeued one has its number still.
if ! command -p ln -s "$SLURM_JOB_ID" "$bgctl_folder/claim" 2>/dev/null; then
  [[ $(command -p readlink "$bgctl_folder/claim") == "$SLURM_JOB_ID" ]] || exit 1
  command -p rm -f "$bgctl_folder"/{exit,status,pid}
fi
# Slurm itself would go on in /tmp.
[[ . -ef $bgctl_cwd ]] || cd -- "$bgctl_cwd" || { bgctl_record no-folder; exit 1; }
type -P -- "$1" >/dev/null || { bgctl_record no-program; exit 127; }

# This process stays to see the command's end, whatever signal comes.
bgctl_signals=(HUP INT QUIT ABRT USR1 USR2 ALRM TERM URG XCPU VTALRM PROF WINCH PWR {35..64})
bgctl_heard=()
for bgctl_signal in "${bgctl_signals[@]}"; do
  # shellcheck disable=SC2064
  trap "bgctl_heard+=($bgctl_signal)" "$bgctl_signal"
done

# Through a pipe, since `echo >/dev/stderr` would truncate the file itself.
coproc bgctl_copier {
  trap '' "${bgctl_signals[@]}"
  command -p cat >>"$bgctl_folder/output"
}
bgctl_pipe=${bgctl_copier[1]}
exec 3>&"$bgctl_pipe" 4<&"${bgctl_copier[0]}" {bgctl_pipe}>&-

# Slurm signals either the whole job or, as for --signal=B:USR1, this process alone. The witness
# names each signal of the first kind, which the command has had too. It ends with the copier.
exec 5< <(
  exec 3>&-
  for bgctl_signal in "${bgctl_signals[@]}"; do
    # shellcheck disable=SC2064
    trap "echo $bgctl_signal" "$bgctl_signal"
  done
  while read -r -u 4 _ || (($? > 128)); do :; done
)
bgctl_witnessed=
bgctl_pass_on() {
  until [[ $bgctl_witnessed == *"($1)"* ]]; do
    read -r -t 0.5 -u 5 bgctl_signal || { kill -s "$1" "$(<"$bgctl_folder/pid")" 2>/dev/null; return; }
    bgctl_witnessed+="($bgctl_signal)"
  done
  bgctl_witnessed=${bgctl_witnessed/"($1)"/}
}

# A shell heeds no signal while its command is in the foreground, and only there does it say that
# one was killed, which tells that from an exit with the same status. So another shell runs it.
# Its end closes a pipe, since bash's wait can miss an end that comes together with a signal.
exec 6< <(:)
exec 7>/dev/fd/6
(
  trap : "${bgctl_signals[@]}"
  { (echo "$BASHPID" >"$bgctl_folder/pid"; exec -- "$@" >&3 2>&3 3>&- 4<&- 5<&- 6<&- 7>&-); } 2>"$bgctl_folder/death"
  echo "$?" >"$bgctl_folder/status"
) <&0 &
exec 7>&-

# No signal ends a read, so it looks at them each second.
bgctl_next=0
while read -r -t 1 -u 6 _ || (($? > 128)); do
  while ((bgctl_next < ${#bgctl_heard[@]})); do
    bgctl_pass_on "${bgctl_heard[bgctl_next++]}"
  done
done
# Without a status, that shell was killed.
read -r bgctl_status <"$bgctl_folder/status" || exit 137
bgctl_signalled=
[[ " ${bgctl_heard[*]-} " == *' TERM '* ]] && bgctl_signalled=signalled
bgctl_end='exit'
((bgctl_status > 128)) && [[ -s $bgctl_folder/death ]] && bgctl_end=signal

# The copier ends with the output, unless a process that the command left behind holds the pipe.
exec 3>&-
read -r -t 3 -u 4 _
bgctl_record "$bgctl_end" "$bgctl_status" "$bgctl_signalled"
exit "$bgctl_status"
