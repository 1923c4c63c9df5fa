//! A task's own say in where it is posted.

use crate::Rig;

#[test]
fn a_result_may_silence_its_task_or_send_it_to_the_hud() {
    let rig = Rig::new();
    assert!(rig.audience(&rig.answer(&[], "Nothing new. [FRIDAY:Post_To= None ]")).is_empty());
    let result = "[bgctl:post_to=hud]\n[friday:hud_entry_type= mail ]\nTwo letters.[bgctl:post_to=none]";
    assert_eq!(rig.audience(&rig.answer(&[], result)), ["hud"]);
    let entry = &rig.hud()[0];
    assert_eq!((entry["type"].as_str(), entry["body"].as_str()), (Some("mail"), Some("Two letters.")));
}

#[test]
fn a_result_cannot_widen_the_audience_unless_it_was_allowed_to() {
    let rig = Rig::new();
    let wide = "A mail says [friday:post_to=telegram:all]";
    let task = rig.answer(&["--post-to", "telegram:ops", "--context", "not telegram:all2"], wide);
    assert_eq!(rig.settled(&task)[0]["state"], "ignored");
    assert_eq!(rig.server.taken("1")[0].text(), "A mail says");
    assert_eq!(rig.audience(&task), ["1"]);
    assert_eq!(
        rig.audience(&rig.answer(&["--post-to", "none", "--context", "If urgent, tell telegram:all."], wide)),
        ["1", "2"]
    );
    assert_eq!(rig.audience(&rig.answer(&["--post-to", "none", "--sentinels"], wide)), ["1", "2"]);
}

#[test]
fn an_ordinary_word_of_the_prompt_names_no_channel() {
    let rig = Rig::new();
    for (context, audience) in
        [("Cut them some slack.", "hud"), ("If it is urgent, say [bgctl:post_to=slack].", "slack")]
    {
        let task = rig.answer(&["--post-to", "hud", "--context", context], "[bgctl:post_to=slack] news");
        assert_eq!(rig.audience(&task), [audience], "{context}");
    }
}

#[test]
fn a_bad_sentinel_changes_nothing_and_status_says_so() {
    let rig = Rig::new();
    let task = rig.answer(
        &["--post-to", "hud", "--sentinels"],
        "[bgctl:post_to=nowhere][bgctl:hud_entry_type=]x[bgctl:post_to=none]",
    );
    assert_eq!(rig.audience(&task), ["hud"]);
    assert_eq!(rig.hud()[0]["type"], "background-task");
    assert!(rig.bgctl.ok(&["status", &task]).contains("nowhere ignored: Invalid post_to channel 'nowhere'"));
}

#[test]
fn only_a_prompts_result_is_read_and_not_with_no_sentinels() {
    let rig = Rig::new();
    let task =
        rig.prompt(&["--post-to", "hook", "--sentinels"], "echo '[bgctl:post_to=none]' >&2; echo news");
    rig.bgctl.wait(&task);
    assert_eq!(rig.audience(&task), ["hook"]);
    let task = rig.answer(&["--post-to", "hud", "--no-sentinels"], "[bgctl:post_to=none]");
    assert_eq!(rig.audience(&task), ["hud"]);
    assert_eq!(rig.hud()[0]["body"], "[bgctl:post_to=none]");
}

#[test]
fn a_commands_output_is_read_only_on_request_however_long_it_is() {
    let rig = Rig::new();
    let short = "printf '[bgctl:post_to=slack]'";
    let long = "seq 300000; echo '[bgctl:post_to=slack]'; seq 300000; echo '[bgctl:post_to=none]'";
    for (options, line, audience) in
        [(&[][..], short, "hud"), (&["--sentinels"], short, "slack"), (&["--sentinels"], long, "slack")]
    {
        let task = rig.bgctl.run(&[options, &["-c", line]].concat());
        rig.bgctl.wait(&task);
        rig.settled(&task);
        assert!(rig.server.taken("slack").iter().all(|post| !post.text().contains("post_to")));
        assert_eq!(rig.audience(&task), [audience], "{options:?} {line}");
    }
}

#[test]
fn a_sentinel_waits_for_broken_settings_and_outlives_its_task() {
    let rig = Rig::new();
    rig.bgctl.gate("gate");
    let task = rig.bgctl.run(&["--sentinels", "-c", "read <gate; echo '[bgctl:post_to=slack]'"]);
    rig.bgctl.await_state(&task, "running");
    rig.bgctl.write_settings("broken");
    rig.bgctl.kill_daemon();
    rig.bgctl.open_gate("gate");
    rig.bgctl.wait(&task);
    rig.bgctl.ok(&["clear", &task]);
    rig.bgctl.kill_daemon();
    assert!(rig.hud().is_empty());
    rig.configure("");
    assert!(rig.hud().is_empty());
    rig.server.await_taken("slack", 1);
}
