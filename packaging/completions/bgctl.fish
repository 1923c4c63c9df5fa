# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_bgctl_global_optspecs
    string join \n json h/help V/version
end

function __fish_bgctl_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_bgctl_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_bgctl_using_subcommand
    set -l cmd (__fish_bgctl_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c bgctl -n "__fish_bgctl_needs_command" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_needs_command" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_needs_command" -s V -l version -d 'Print version'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "run" -d 'Start a command, and print its id'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "prompt" -d 'Give a prompt to a language model or a coding agent, and print the task\'s id'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "sweep" -d 'Run a command once for each value, row or line of input, as one task, and print its id'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "watch" -d 'Make a task of a unit, a file or a process that bgctl did not start'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "list" -d 'Show what runs, what waits and what has lately ended'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "ls" -d 'Show what runs, what waits and what has lately ended'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "status" -d 'Show all about one task'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "log" -d 'Print a task\'s output'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "results" -d 'Show a table of a sweep\'s members, with values from their logs'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "wait" -d 'Wait for tasks to end or to print a pattern, and exit as they did'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "stop" -d 'End tasks, with every process that they started'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "pause" -d 'Freeze running tasks, or hold queued ones back'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "resume" -d 'Let paused tasks go on'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "set" -d 'Change tasks\' priority, group, timeout or start time'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "send" -d 'Write a line to a task that was started with --stdin or --tty'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "attach" -d 'Connect this terminal to a task that was started with --tty or --stdin'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "rerun" -d 'Run finished tasks again, with their first environment, and print the new ids'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "clear" -d 'Drop finished tasks and their logs'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "wakes" -d 'Print an inbox\'s unread wakes, and acknowledge them'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "ack" -d 'Acknowledge wakes that were read with --peek'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "events" -d 'Print what has happened to tasks'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "hud" -d 'Print the notifications that were posted to the HUD'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "channel" -d 'List and test notification channels'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "group" -d 'List and change the groups that tasks queue in'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "schedule" -d 'Run commands and prompts at set times'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "top" -d 'Watch and steer everything on one screen'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "mcp" -d 'Serve the bg_task and bg_status tools over MCP, on standard input and output'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "agent" -d 'Give a coding agent background tasks that wake it, or take them away'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "doctor" -d 'Say what works here, what does not, and how to mend it'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "daemon" -d 'Show or stop the daemon'
complete -c bgctl -n "__fish_bgctl_needs_command" -f -a "remote"
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s c -d 'One line for bash, or for sh where there is no bash' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l name -d 'A name to use in place of the id' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l cwd -d 'The folder to run in [default: the current one]' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s e -l env -d 'Set a variable, on top of the current environment' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s t -l timeout -d 'End it after running this long; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l idle-timeout -d 'End it after this long without output; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l keep -d 'Drop it and its log this long after its end, or never with "forever"' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l input -d 'Its standard input: a file, or - for yours. It is read now, and stored with the task' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l log-max -d 'Keep only the start and the end of its output, in this much room' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l inbox -d 'Whose wakes these are [default: $BGCTL_INBOX, the calling agent\'s, or "default"]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l notify-pattern -d 'Wake when it prints this: a substring in any letter case, or /regex/flags' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l notify-idle -d 'Wake once, after this long without output' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l notify-mode -d 'Which output wakes [default: first-match-only with a pattern, else transition]' -r -f -a "always\t''
transition\t''
first-match-only\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l dedupe-key -d 'Tasks of one inbox with this key share what counts as a transition' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l post-to -d 'Where people hear of it: hud, none, or a channel of the settings; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l post-on -d 'Which ends are posted [default: all]' -r -f -a "all\t''
success\t''
failure\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l hud-entry-type -d 'The type of its HUD entries [default: background-task]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s g -l group -d 'The group to queue in: "default" has no limit, "queue" has one slot' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s p -l priority -d 'Higher goes first [default: 0]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l weight -d 'How many of its group\'s slots it takes [default: 1]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s a -l after -d 'Start once this task has completed, and be skipped if it does not; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l after-any -d 'Start once this task has ended in any way; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l delay -d 'Start no sooner than this long from now' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l at -d 'Start no sooner than this: 22:30, 10pm, \'2027-03-01 08:00\'' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l retries -d 'After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l gpus -d 'Wait for this many whole GPUs, and name them in CUDA_VISIBLE_DEVICES' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l reserve -d 'Wait until this much memory is available; 0 is none [default: learnt, in a sweep or a limited group]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l memory -d 'The most memory that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l cpus -d 'The most CPUs\' worth of time that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l max-procs -d 'The most processes and threads that it may have' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l backend -d 'What runs it [default: auto, which is systemd where that works, else process]' -r -f -a "auto\t''
systemd\t''
process\t''
slurm\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l slurm -d 'An argument for sbatch; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l on -d 'Run and queue it on this host, through ssh; only --env and --cwd travel' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l batch -d 'Make a task of each line of standard input, as with -c; all are taken, or none'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l stdin -d 'Keep its input open, for send'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l tty -d 'Give it a terminal, for attach and send'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l journal -d 'Copy its output to journald'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l no-notify-exit -d 'Make no wake when it ends'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l notify-output -d 'Wake when it prints'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l sentinels -d 'Let its output pick any channel, with [bgctl:post_to=CHANNEL]'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l no-sentinels -d 'Do not read its output for sentinels'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -l gentle -d 'Give it low CPU and I/O priority'
complete -c bgctl -n "__fish_bgctl_using_subcommand run" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s r -l runner -d 'claude, codex, gemini, opencode, pi, or a runner of the settings [default: the settings\', else the one installed]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s m -l model -d 'The model to ask [default: the runner\'s]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l effort -d 'How hard it thinks, such as low or high [default: the runner\'s]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l context -d 'Project context, given with the prompt' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l name -d 'A name to use in place of the id' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l cwd -d 'The folder to run in [default: the current one]' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s e -l env -d 'Set a variable, on top of the current environment' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s t -l timeout -d 'End it after running this long; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l idle-timeout -d 'End it after this long without output; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l keep -d 'Drop it and its log this long after its end, or never with "forever"' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l input -d 'Its standard input: a file, or - for yours. It is read now, and stored with the task' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l log-max -d 'Keep only the start and the end of its output, in this much room' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l inbox -d 'Whose wakes these are [default: $BGCTL_INBOX, the calling agent\'s, or "default"]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l notify-pattern -d 'Wake when it prints this: a substring in any letter case, or /regex/flags' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l notify-idle -d 'Wake once, after this long without output' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l notify-mode -d 'Which output wakes [default: first-match-only with a pattern, else transition]' -r -f -a "always\t''
transition\t''
first-match-only\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l dedupe-key -d 'Tasks of one inbox with this key share what counts as a transition' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l post-to -d 'Where people hear of it: hud, none, or a channel of the settings; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l post-on -d 'Which ends are posted [default: all]' -r -f -a "all\t''
success\t''
failure\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l hud-entry-type -d 'The type of its HUD entries [default: background-task]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s g -l group -d 'The group to queue in: "default" has no limit, "queue" has one slot' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s p -l priority -d 'Higher goes first [default: 0]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l weight -d 'How many of its group\'s slots it takes [default: 1]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s a -l after -d 'Start once this task has completed, and be skipped if it does not; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l after-any -d 'Start once this task has ended in any way; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l delay -d 'Start no sooner than this long from now' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l at -d 'Start no sooner than this: 22:30, 10pm, \'2027-03-01 08:00\'' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l retries -d 'After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l gpus -d 'Wait for this many whole GPUs, and name them in CUDA_VISIBLE_DEVICES' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l reserve -d 'Wait until this much memory is available; 0 is none [default: learnt, in a sweep or a limited group]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l memory -d 'The most memory that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l cpus -d 'The most CPUs\' worth of time that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l max-procs -d 'The most processes and threads that it may have' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l backend -d 'What runs it [default: auto, which is systemd where that works, else process]' -r -f -a "auto\t''
systemd\t''
process\t''
slurm\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l slurm -d 'An argument for sbatch; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l on -d 'Run and queue it on this host, through ssh; only --env and --cwd travel' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l stdin -d 'Keep its input open, for send'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l tty -d 'Give it a terminal, for attach and send'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l journal -d 'Copy its output to journald'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l no-notify-exit -d 'Make no wake when it ends'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l notify-output -d 'Wake when it prints'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l sentinels -d 'Let its output pick any channel, with [bgctl:post_to=CHANNEL]'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l no-sentinels -d 'Do not read its output for sentinels'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -l gentle -d 'Give it low CPU and I/O priority'
complete -c bgctl -n "__fish_bgctl_using_subcommand prompt" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s c -d 'One line for bash, or for sh where there is no bash; each value is quoted to stay text' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l prompt -d 'A prompt in place of a command, or - to read it from standard input' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s r -l runner -d 'claude, codex, gemini, opencode, pi, or a runner of the settings [default: the settings\', else the one installed]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s m -l model -d 'The model to ask [default: the runner\'s]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l effort -d 'How hard it thinks, such as low or high [default: the runner\'s]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l context -d 'Project context, given with the prompt' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l param -d 'A parameter and its values: lr=0.1,0.01 or seed=1..5. Several multiply, and the last changes fastest' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l from -d 'A CSV or TSV table whose first row names the parameters, or - for standard input' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s j -l jobs -d 'How many members run at once [default: the cores]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l max-fails -d 'After this many failures, skip the members that have not started' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l name -d 'A name to use in place of the id' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l cwd -d 'The folder to run in [default: the current one]' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s e -l env -d 'Set a variable, on top of the current environment' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s t -l timeout -d 'End it after running this long; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l idle-timeout -d 'End it after this long without output; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l keep -d 'Drop it and its log this long after its end, or never with "forever"' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l input -d 'Its standard input: a file, or - for yours. It is read now, and stored with the task' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l log-max -d 'Keep only the start and the end of its output, in this much room' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l inbox -d 'Whose wakes these are [default: $BGCTL_INBOX, the calling agent\'s, or "default"]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l notify-pattern -d 'Wake when it prints this: a substring in any letter case, or /regex/flags' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l notify-idle -d 'Wake once, after this long without output' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l notify-mode -d 'Which output wakes [default: first-match-only with a pattern, else transition]' -r -f -a "always\t''
transition\t''
first-match-only\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l dedupe-key -d 'Tasks of one inbox with this key share what counts as a transition' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l post-to -d 'Where people hear of it: hud, none, or a channel of the settings; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l post-on -d 'Which ends are posted [default: all]' -r -f -a "all\t''
success\t''
failure\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l hud-entry-type -d 'The type of its HUD entries [default: background-task]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s g -l group -d 'The group to queue in: "default" has no limit, "queue" has one slot' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s p -l priority -d 'Higher goes first [default: 0]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l weight -d 'How many of its group\'s slots it takes [default: 1]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s a -l after -d 'Start once this task has completed, and be skipped if it does not; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l after-any -d 'Start once this task has ended in any way; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l delay -d 'Start no sooner than this long from now' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l at -d 'Start no sooner than this: 22:30, 10pm, \'2027-03-01 08:00\'' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l retries -d 'After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l gpus -d 'Wait for this many whole GPUs, and name them in CUDA_VISIBLE_DEVICES' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l reserve -d 'Wait until this much memory is available; 0 is none [default: learnt, in a sweep or a limited group]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l memory -d 'The most memory that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l cpus -d 'The most CPUs\' worth of time that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l max-procs -d 'The most processes and threads that it may have' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l backend -d 'What runs it [default: auto, which is systemd where that works, else process]' -r -f -a "auto\t''
systemd\t''
process\t''
slurm\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l slurm -d 'An argument for sbatch; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l on -d 'Run and queue it on this host, through ssh; only --env and --cwd travel' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s 0 -l null -d 'A NUL ends each line of standard input, as with find -print0'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l dry-run -d 'Print each member\'s command, and start nothing'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l stdin -d 'Keep its input open, for send'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l tty -d 'Give it a terminal, for attach and send'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l journal -d 'Copy its output to journald'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l no-notify-exit -d 'Make no wake when it ends'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l notify-output -d 'Wake when it prints'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l sentinels -d 'Let its output pick any channel, with [bgctl:post_to=CHANNEL]'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l no-sentinels -d 'Do not read its output for sentinels'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -l gentle -d 'Give it low CPU and I/O priority'
complete -c bgctl -n "__fish_bgctl_using_subcommand sweep" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l unit -d 'A systemd unit of yours: its journal is the log, and its end the task\'s' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l file -d 'A file: what is added to it is the log, through rotation and truncation' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l pid -d 'A process: the task completes when it has ended, in whatever way' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l name -d 'A name to use in place of the id' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l cwd -d 'The folder to run in [default: the current one]' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s e -l env -d 'Set a variable, on top of the current environment' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s t -l timeout -d 'End it after running this long; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l idle-timeout -d 'End it after this long without output; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l keep -d 'Drop it and its log this long after its end, or never with "forever"' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l input -d 'Its standard input: a file, or - for yours. It is read now, and stored with the task' -r -F
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l log-max -d 'Keep only the start and the end of its output, in this much room' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l inbox -d 'Whose wakes these are [default: $BGCTL_INBOX, the calling agent\'s, or "default"]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l notify-pattern -d 'Wake when it prints this: a substring in any letter case, or /regex/flags' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l notify-idle -d 'Wake once, after this long without output' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l notify-mode -d 'Which output wakes [default: first-match-only with a pattern, else transition]' -r -f -a "always\t''
transition\t''
first-match-only\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l dedupe-key -d 'Tasks of one inbox with this key share what counts as a transition' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l post-to -d 'Where people hear of it: hud, none, or a channel of the settings; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l post-on -d 'Which ends are posted [default: all]' -r -f -a "all\t''
success\t''
failure\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l hud-entry-type -d 'The type of its HUD entries [default: background-task]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s g -l group -d 'The group to queue in: "default" has no limit, "queue" has one slot' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s p -l priority -d 'Higher goes first [default: 0]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l weight -d 'How many of its group\'s slots it takes [default: 1]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s a -l after -d 'Start once this task has completed, and be skipped if it does not; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l after-any -d 'Start once this task has ended in any way; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l delay -d 'Start no sooner than this long from now' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l at -d 'Start no sooner than this: 22:30, 10pm, \'2027-03-01 08:00\'' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l retries -d 'After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l gpus -d 'Wait for this many whole GPUs, and name them in CUDA_VISIBLE_DEVICES' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l reserve -d 'Wait until this much memory is available; 0 is none [default: learnt, in a sweep or a limited group]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l memory -d 'The most memory that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l cpus -d 'The most CPUs\' worth of time that it may use' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l max-procs -d 'The most processes and threads that it may have' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l backend -d 'What runs it [default: auto, which is systemd where that works, else process]' -r -f -a "auto\t''
systemd\t''
process\t''
slurm\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l slurm -d 'An argument for sbatch; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l on -d 'Run and queue it on this host, through ssh; only --env and --cwd travel' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l system -d 'The unit is the system\'s'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l stdin -d 'Keep its input open, for send'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l tty -d 'Give it a terminal, for attach and send'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l journal -d 'Copy its output to journald'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l no-notify-exit -d 'Make no wake when it ends'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l notify-output -d 'Wake when it prints'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l sentinels -d 'Let its output pick any channel, with [bgctl:post_to=CHANNEL]'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l no-sentinels -d 'Do not read its output for sentinels'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -l gentle -d 'Give it low CPU and I/O priority'
complete -c bgctl -n "__fish_bgctl_using_subcommand watch" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -l inbox -d 'Every task of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -l schedule -d 'Every task of this schedule' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -l sweep -d 'The members of this sweep, by their parameters' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -s a -l all -d 'Every task'
complete -c bgctl -n "__fish_bgctl_using_subcommand list" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -l inbox -d 'Every task of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -l schedule -d 'Every task of this schedule' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -l sweep -d 'The members of this sweep, by their parameters' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -s a -l all -d 'Every task'
complete -c bgctl -n "__fish_bgctl_using_subcommand ls" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand status" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand status" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s n -l lines -d 'Only the last lines, or the last matches, of each task' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l grep -d 'Only lines that match: a substring in any letter case, or /regex/flags' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s C -l context -d 'Also this many lines before and after each match' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l attempt -d 'Only the output of this attempt, counted from 1' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s f -l follow -d 'Go on printing until the tasks have ended'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l tag -d 'Put a member\'s parameters, or a task\'s name, before each line'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l screen -d 'What a terminal would show now, as plain text'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -l journal -d 'What journald has of the task and from it, instead of its log'
complete -c bgctl -n "__fish_bgctl_using_subcommand log" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand results" -l capture -d 'A regex, or /regex/flags. The named groups of its last match become columns; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand results" -l sort -d 'Lowest first; -COLUMN puts the highest first' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand results" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand results" -l csv -d 'Print CSV, for a spreadsheet'
complete -c bgctl -n "__fish_bgctl_using_subcommand results" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -l for -d 'Until the task\'s current attempt has printed this, now or earlier; exits with 1 if it ends without' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -s t -l timeout -d 'Give up after this long; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -s a -l all -d 'Every task that is unfinished now'
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -l any -d 'Until the first of them has ended'
complete -c bgctl -n "__fish_bgctl_using_subcommand wait" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -l inbox -d 'The tasks of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -l grace -d 'How long to wait before SIGKILL' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -s a -l all -d 'The tasks of every inbox'
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -l dry-run -d 'Only list the tasks that would be ended'
complete -c bgctl -n "__fish_bgctl_using_subcommand stop" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -l inbox -d 'The tasks of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -s a -l all -d 'The tasks of every inbox'
complete -c bgctl -n "__fish_bgctl_using_subcommand pause" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -l inbox -d 'The tasks of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -s a -l all -d 'The tasks of every inbox'
complete -c bgctl -n "__fish_bgctl_using_subcommand resume" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -l in-group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s p -l priority -d 'Higher goes first' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s g -l group -d 'Move it to this group; in "default" it waits for no slot' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s t -l timeout -d 'How long it may run in all; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s j -l jobs -d 'How many members of a sweep run at once' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -l first -d 'Give it a priority above all that wait in its group'
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -l now -d 'End its wait for --delay, --at or its next attempt'
complete -c bgctl -n "__fish_bgctl_using_subcommand set" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand send" -s k -l key -d 'Keys to press after the text: enter, tab, esc, space, backspace, delete, insert, up, down, left, right, home, end, pageup, pagedown, f1 to f12, comma or a character, each also after ctrl-, alt- or shift-' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand send" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand send" -l raw -d 'Add no newline'
complete -c bgctl -n "__fish_bgctl_using_subcommand send" -l eof -d 'End the task\'s input afterwards'
complete -c bgctl -n "__fish_bgctl_using_subcommand send" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand attach" -l detach-key -d 'The key that leaves the task running and gives the terminal back' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand attach" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand attach" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -l inbox -d 'The tasks of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -s a -l all -d 'The tasks of every inbox'
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -l dry-run -d 'Only list the tasks that would be run again'
complete -c bgctl -n "__fish_bgctl_using_subcommand rerun" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -s g -l group -d 'The tasks of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -s s -l state -d 'The tasks in this state; may be repeated' -r -f -a "queued\t''
running\t''
paused\t''
completed\t''
failed\t''
timed_out\t''
stopped\t''
interrupted\t''
skipped\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -l inbox -d 'The tasks of this inbox' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -s a -l all -d 'The tasks of every inbox'
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -l dry-run -d 'Only list the tasks that would be dropped'
complete -c bgctl -n "__fish_bgctl_using_subcommand clear" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -l inbox -d 'Whose [default: $BGCTL_INBOX, the calling agent\'s, or "default"]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -s t -l timeout -d 'Give up waiting after this long, with status 75' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -s w -l wait -d 'Block until there is one'
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -l peek -d 'Leave acknowledging to bgctl ack'
complete -c bgctl -n "__fish_bgctl_using_subcommand wakes" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand ack" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand ack" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand events" -l since -d 'Only those after this number [default: all, or with -f the last 100]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand events" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand events" -s f -l follow -d 'Go on printing them as they happen'
complete -c bgctl -n "__fish_bgctl_using_subcommand events" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand hud" -l type -d 'Only entries of this type' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand hud" -l since -d 'Only those after this number [default: all, or with -f the last 100]' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand hud" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand hud" -s f -l follow -d 'Go on printing them as they are posted'
complete -c bgctl -n "__fish_bgctl_using_subcommand hud" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and not __fish_seen_subcommand_from list test" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and not __fish_seen_subcommand_from list test" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and not __fish_seen_subcommand_from list test" -f -a "list" -d 'Show the channels, and how sends to them have gone'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and not __fish_seen_subcommand_from list test" -f -a "test" -d 'Send a real message, and show what each recipient answered'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and __fish_seen_subcommand_from list" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and __fish_seen_subcommand_from test" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand channel; and __fish_seen_subcommand_from test" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -f -a "list" -d 'Show the groups'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -f -a "set" -d 'Make a group, or change its slots'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -f -a "pause" -d 'Start no more of its tasks; those that run go on'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -f -a "resume" -d 'Start its tasks again'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and not __fish_seen_subcommand_from list set pause resume remove" -f -a "remove" -d 'Remove a group that has no unfinished tasks'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from list" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from set" -l slots -d 'How many tasks of weight 1 run at once; 0 is no limit' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from set" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from set" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from pause" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from pause" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from resume" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from resume" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from remove" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand group; and __fish_seen_subcommand_from remove" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "add" -d 'Make a schedule, with the current folder and environment, and print its next times'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "list" -d 'Show each schedule\'s next run and last result'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "ls" -d 'Show each schedule\'s next run and last result'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "show" -d 'Show all about one schedule'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "fire" -d 'Run it now, as its timer would, and print the task\'s id'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "pause" -d 'Make no more tasks until it is resumed; one that runs goes on'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "resume" -d 'Let it fire again, without catching up, or mend a timer that was changed by hand'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "remove" -d 'Remove it and its timer; its tasks stay'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and not __fish_seen_subcommand_from add list ls show fire pause resume remove import" -f -a "import" -d 'Make a schedule of each job in a crontab'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l every -d 'At this interval, counted from now: 90s, 5m, 1d' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l calendar -d 'At the times of a systemd calendar expression: daily, \'Mon..Fri 08:00\'' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l cron -d 'At the times of a cron expression: \'30 2 * * mon-fri\', @daily' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l overlap -d 'What to do when a run is due and the last one has not ended' -r -f -a "skip\t'Leave this run out'
queue\t'Start it when the last one has ended'
replace\t'Stop the last one, then start it'"
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l force -d 'Replace any schedule of this name'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -a "run" -d 'A command, with the options of bgctl run'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -a "prompt" -d 'A prompt, with the options of bgctl prompt'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from add" -a "sweep" -d 'A sweep, with the options of bgctl sweep; its table or lines are read now'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from list" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from ls" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from ls" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from show" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from fire" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from fire" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from pause" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from pause" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from resume" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from resume" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from remove" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from remove" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from import" -l post-to -d 'Where people hear of failures; may be repeated' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from import" -s n -l dry-run -d 'Show what would be made, and make nothing'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from import" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand schedule; and __fish_seen_subcommand_from import" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand top" -s g -l group -d 'Start with every task of this group' -r
complete -c bgctl -n "__fish_bgctl_using_subcommand top" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand top" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand mcp" -l agent -d 'The agent that this serves, so that its hooks find the same inbox' -r -f -a "claude\t''
codex\t''
gemini\t''
opencode\t''
pi\t''"
complete -c bgctl -n "__fish_bgctl_using_subcommand mcp" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand mcp" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -f -a "install" -d 'Add the bg_task and bg_status tools, and what wakes the agent, to its user settings'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -f -a "remove" -d 'Take them out again; tasks and their wakes stay'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -f -a "tools"
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and not __fish_seen_subcommand_from install remove tools call" -f -a "call"
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from install" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from install" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from remove" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from remove" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from tools" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from tools" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from call" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand agent; and __fish_seen_subcommand_from call" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand doctor" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and not __fish_seen_subcommand_from status stop anchor" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and not __fish_seen_subcommand_from status stop anchor" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and not __fish_seen_subcommand_from status stop anchor" -f -a "status" -d 'Show the daemon\'s pid, version and backend, starting it if need be'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and not __fish_seen_subcommand_from status stop anchor" -f -a "stop" -d 'Stop the daemon; tasks run on, and the next command starts it again'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and not __fish_seen_subcommand_from status stop anchor" -f -a "anchor" -d 'Stay in this login until no work remains, which keeps the user manager alive'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from status" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from status" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from stop" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from stop" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from anchor" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand daemon; and __fish_seen_subcommand_from anchor" -s h -l help -d 'Print help'
complete -c bgctl -n "__fish_bgctl_using_subcommand remote" -l json -d 'Print JSON instead of text'
complete -c bgctl -n "__fish_bgctl_using_subcommand remote" -s h -l help -d 'Print help'
