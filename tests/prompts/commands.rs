//! Any program as a runner.

use serde_json::json;

use crate::common::{Instance, finish, is_alive, piped, succeeded, until};
use crate::text;

/// A runner that gets the model as `$1` and the effort as `$2`.
fn settings(line: &str, model: &str) -> String {
    format!(
        "[prompts]\nrunner = 'script'\n[runners.script]\nmodel = '{model}'\neffort = 'low'\n\
         command = ['sh', '-c', '''{line}''', 'sh', '{{model}}', '{{effort}}']\n"
    )
}

fn with_runner(line: &str) -> Instance {
    Instance::with_settings(&settings(line, "small"))
}

#[test]
fn model_and_effort_each_fall_back_by_themselves() {
    let bgctl = with_runner(r#"echo "$1 $2""#);
    for (arguments, model, effort, result) in [
        (&[][..], None, None, "small low"),
        (&["--model", "large"], Some("large"), None, "large low"),
        (&["--effort", "high"], None, Some("high"), "small high"),
        (
            &["--model", "$(a) {effort}", "--effort", "{model}"],
            Some("$(a) {effort}"),
            Some("{model}"),
            "$(a) {effort} {model}",
        ),
    ] {
        let task = bgctl.ask(&[arguments, &["hello"]].concat());
        assert_eq!(json!([task["kind"], task["model"], task["effort"]]), json!(["prompt", model, effort]));
        assert_eq!(task["result"], result);
        assert_eq!(format!("{} {}", text(&task["model_used"]), text(&task["effort_used"])), result);
    }
}

#[test]
fn the_fallback_is_made_at_the_start_and_kept_through_a_pause() {
    let line = r#"echo "$1" >>models; test -e reset || { echo usage limit reached; exit 1; }"#;
    let bgctl = with_runner(line);
    bgctl.ok(&["group", "pause", "queue"]);
    let task = bgctl.prompt(&["--group", "queue", "hello"]);
    bgctl.write_settings(&settings(line, "second"));
    bgctl.ok(&["group", "resume", "queue"]);
    bgctl.await_state(&task, "paused");
    bgctl.write_settings(&settings(line, "third"));
    std::fs::write(bgctl.path("reset"), "").unwrap();
    bgctl.ok(&["resume", &task]);
    assert_eq!(bgctl.wait(&task), 0);
    assert_eq!(bgctl.read("models"), "second\nsecond\n");
}

#[test]
fn the_prompt_and_its_context_travel_on_stdin_only() {
    let bgctl = with_runner(
        r#"cat; echo progress >&2; cat /proc/$$/cmdline /proc/$PPID/cmdline /proc/$$/environ >seen"#,
    );
    let task = bgctl.ask(&["--context", "a secret place", "--", "-a secret $HOME\nand more"]);
    assert_eq!(task["result"], "Project context:\na secret place\n\n-a secret $HOME\nand more");
    assert!(bgctl.log(&task["id"].to_string()).contains("progress"));
    assert!(!bgctl.read("seen").contains("secret"));
}

#[test]
fn a_long_prompt_from_stdin_arrives_whole_or_is_refused() {
    let bgctl = with_runner("cat");
    let long = "größer ".repeat(50_000) + "end";
    let task = succeeded(bgctl.output_with_input(&["prompt", "-"], format!("\u{feff}{long}").as_bytes()));
    assert!(bgctl.ended(task.trim())["result"] == long);

    for (input, fault) in [
        (&b"h\0i\0"[..], "not UTF-8"),
        (b"gr\xf6\xdfer", "not UTF-8"),
        (b" \r\n", "empty"),
        (&vec![b'x'; 10 << 20], "limit of 8 MiB"),
    ] {
        let output = bgctl.output_with_input(&["prompt", "-"], input);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(fault), "{output:?}");
    }
}

#[test]
fn a_runner_need_not_read_its_prompt() {
    let bgctl = with_runner("echo done");
    let task = succeeded(bgctl.output_with_input(&["prompt", "-"], &vec![b'x'; 200_000]));
    assert_eq!(bgctl.ended(task.trim())["result"], "done");
}

#[test]
fn a_failure_keeps_its_code_and_reason_and_is_no_limit() {
    let bgctl = with_runner("echo 'about rate limits'; echo 'Disk quota exceeded' >&2; exit 3");
    let task = bgctl.ask(&["hello"]);
    assert_eq!(
        json!([task["state"], task["exit_code"], task["detail"]]),
        json!(["failed", 3, "Disk quota exceeded"])
    );
}

#[test]
fn a_programs_reasoning_is_no_part_of_its_result() {
    let bgctl = with_runner("cat");
    assert_eq!(bgctl.ask(&["Thinking...\nHm.\n...done thinking.\n\nYes"])["result"], "Yes");
    assert_eq!(bgctl.ask(&["Cut <think> from it."])["result"], "Cut <think> from it.");
}

#[test]
fn an_answer_about_limits_is_no_limit() {
    let bgctl = with_runner("cat");
    assert_eq!(bgctl.ask(&["You've hit your usage limit"])["state"], "completed");
}

#[test]
fn the_runner_does_not_pose_as_the_agent_that_asked() {
    let bgctl = with_runner(r#"echo "$BGCTL_INBOX,$CLAUDECODE,$CODEX_THREAD_ID,$PI_MODEL,$API_KEY""#);
    let mut command = bgctl.command(&["prompt", "--env", "PI_MODEL=given", "hello"]);
    command.envs(
        ["BGCTL_INBOX", "CLAUDECODE", "CODEX_THREAD_ID", "PI_MODEL", "API_KEY"].map(|name| (name, "own")),
    );
    let task = bgctl.ended(succeeded(finish(piped(&mut command))).trim());
    assert_eq!(json!([task["result"], task["inbox"]]), json!([",,,given,own", "own"]));
}

#[test]
fn what_a_runner_leaves_behind_holds_up_nothing_and_stays_logged() {
    let bgctl = with_runner("(read _ <gate; echo later; exec sleep 999) & echo $! >pid; echo answer");
    bgctl.gate("gate");
    let task = bgctl.prompt(&["hello"]);
    assert_eq!(bgctl.ended(&task)["result"], "answer");
    bgctl.open_gate("gate");
    until("the leftover is logged", || bgctl.log(&task).contains("later").then_some(()));
    bgctl.ok(&["stop", &task]);
    assert!(!is_alive(bgctl.read("pid").trim().parse().unwrap()));
}

#[test]
fn status_shows_the_choice_while_it_runs_and_stop_ends_the_runner() {
    let bgctl = with_runner("echo $$ >pid; exec sleep 999");
    let task = bgctl.prompt(&["--effort", "high", "hello"]);
    let pid = bgctl.await_file("pid").trim().parse().unwrap();
    let shown = bgctl.ok(&["status", &task]);
    assert!(shown.contains("small (not given)") && shown.contains("high (asked for high)"), "{shown}");
    bgctl.ok(&["stop", &task]);
    assert!(!is_alive(pid));
    assert_eq!(bgctl.end(&task), ("stopped".into(), "user".into()));
}

#[test]
fn a_stop_is_not_lost_at_any_step_of_a_resume() {
    for point in
        ["daemon-before-commit", "daemon-before-assignment", "keeper-before-claim", "keeper-after-spawn"]
    {
        let bgctl =
            with_runner("test -e asked && exec sleep 999; touch asked; echo usage limit reached; exit 1");
        let task = bgctl.prompt(&["--gentle", "hello"]);
        bgctl.await_state(&task, "paused");
        bgctl.arm(point, "1 stop");
        let resume = bgctl.spawn(&["resume", &task]);
        let program = bgctl.await_stopped_program();
        let stop = bgctl.spawn(&["stop", &task]);
        crate::common::await_request(&stop);
        crate::common::signal(program, rustix::process::Signal::CONT);
        [resume, stop].into_iter().for_each(|client| drop(succeeded(finish(client))));
        assert_eq!(bgctl.status(&task)["state"], "stopped", "{point}");
    }
}
