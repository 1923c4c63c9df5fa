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
  command -p rm -f "$bgctl_folder/exit"
fi
# Slurm itself would go on in /tmp.
[[ . -ef $bgctl_cwd ]] || cd -- "$bgctl_cwd" || { bgctl_record no-folder; exit 1; }
type -P -- "$1" >/dev/null || { bgctl_record no-program; exit 127; }

# Slurm signals every process of the job. This one stays to see the command's end.
bgctl_signalled=
trap 'bgctl_signalled=signalled' TERM
trap : HUP INT QUIT USR1 USR2 XCPU

# Through a pipe, since `echo >/dev/stderr` would truncate the file itself.
coproc bgctl_copier {
  trap '' TERM HUP INT QUIT USR1 USR2 XCPU
  command -p cat >>"$bgctl_folder/output"
}
bgctl_pipe=${bgctl_copier[1]}
exec 3>&"$bgctl_pipe" 4<&"${bgctl_copier[0]}" {bgctl_pipe}>&-

# Only what bash then says tells a death by a signal from an exit with the same status.
{ (exec -- "$@" >&3 2>&3 3>&- 4<&-); } 2>"$bgctl_folder/death"
bgctl_status=$?
bgctl_end='exit'
((bgctl_status > 128)) && [[ -s $bgctl_folder/death ]] && bgctl_end=signal

# The copier ends with the output, unless a process that the command left behind holds the pipe.
exec 3>&-
read -r -t 3 -u 4 _
bgctl_record "$bgctl_end" "$bgctl_status" "$bgctl_signalled"
exit "$bgctl_status"
