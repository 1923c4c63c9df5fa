//! What is particular to each channel type. `tests/system/channels` has real servers.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bgctl::config::paths::host_name;
use serde_json::json;

use crate::Rig;
use crate::common::{finish, is_alive, piped, succeeded, until};
use crate::server::{Fault, Server, TOKEN};

#[test]
fn a_long_result_arrives_whole_within_each_services_limit() {
    let rig = Rig::new();
    let result = [
        "😀".repeat(5000),
        "&<>".repeat(2000),
        "*\"".repeat(3000),
        "a line of é\n".repeat(700),
        "end".into(),
    ]
    .concat();
    let channels = ["telegram:ops", "hook", "ntfy", "slack", "discord", "hud"]
        .map(|channel| ["--post-to", channel])
        .concat();
    let deliveries = rig.settled(&rig.answer(&channels, &result));
    assert!(
        deliveries.len() == 5 && deliveries.iter().all(|one| one["state"] == "delivered"),
        "{deliveries:?}"
    );
    let whole = |recipient| rig.server.taken(recipient).iter().map(|post| post.text()).collect::<String>();
    for recipient in ["1", "hook", "ntfy"] {
        assert!(whole(recipient) == result, "{recipient}");
    }
    assert!(whole("slack").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&") == result);
    assert!(whole("discord").replace('\\', "") == result);
    assert!(rig.hud()[0]["body"] == result);
}

#[test]
fn output_stays_text_in_every_chat() {
    let rig = Rig::new();
    let channels =
        ["telegram:ops", "slack", "discord", "ntfy"].map(|channel| ["--post-to", channel]).concat();
    rig.settled(&rig.answer(&channels, "<b>@everyone <!here> *x* \x1b[31m$(id)"));
    let json = |recipient| rig.server.taken(recipient).remove(0).json;
    let plain = "<b>@everyone <!here> *x* $(id)";
    assert_eq!(
        json("1"),
        json!({"chat_id": 1, "text": plain, "link_preview_options": {"is_disabled": true},
            "entities": [{"type": "code", "offset": 3, "length": 9}]})
    );
    assert_eq!(
        json("ntfy"),
        json!({"topic": "builds", "title": "Task 1 (cat result) completed", "message": plain})
    );
    assert_eq!(json("slack")["text"], "&lt;b&gt;@everyone &lt;!here&gt; *x* $(id)");
    assert_eq!(json("slack")["mrkdwn"], false);
    assert_eq!(json("discord")["content"], r"\<b>@everyone \<!here> \*x\* $(id)");
    assert!(rig.server.taken("discord")[0].headers["user-agent"].starts_with("DiscordBot ("));
    assert_eq!(json("discord")["allowed_mentions"], json!({"parse": []}));
    assert_eq!(rig.server.taken("discord")[0].target, "/discord?thread_id=7&wait=true");
}

#[test]
fn a_message_to_a_chat_says_which_host_it_is_from() {
    let rig = Rig::new();
    let settings = rig.settings().replace(r#"/slack", from = """#, r#"/slack", from = "laptop""#);
    rig.bgctl.write_settings(&settings.replace(r#", from = """#, ""));
    let channels =
        ["telegram:ops", "slack", "discord", "ntfy"].map(|channel| ["--post-to", channel]).concat();
    rig.settled(&rig.answer(&channels, "news"));
    let (first, host) = (|recipient| rig.server.taken(recipient).remove(0), host_name());
    assert_eq!(first("1").text(), format!("[{host}] news"));
    assert_eq!(first("slack").text(), "[laptop] news");
    assert_eq!(first("discord").text().replace('\\', ""), format!("[{host}] news"));
    assert_eq!(first("ntfy").json["title"], format!("[{host}] Task 1 (cat result) completed"));
    assert_eq!(first("ntfy").text(), "news");
    rig.settled(&rig.say("slack", "word"));
    assert!(rig.server.taken("slack")[1].text().starts_with("[laptop] Task 2 (echo word) completed"));
}

#[test]
fn a_long_title_leaves_ntfy_room_for_the_whole_text() {
    let rig = Rig::new();
    let result = "<".repeat(500) + &"é".repeat(2000);
    rig.settled(&rig.answer(&["--post-to", "ntfy", "--name", &"&".repeat(80)], &result));
    assert_eq!(rig.server.taken("ntfy").iter().map(|post| post.text()).collect::<String>(), result);
}

#[test]
fn slack_gets_one_message_a_second() {
    let rig = Rig::new();
    rig.answer(&["--post-to", "slack"], &"word ".repeat(1000));
    rig.settled(&rig.say("slack", "word"));
    let posts = rig.server.taken("slack");
    assert_eq!(posts.len(), 3);
    assert!(posts.windows(2).all(|pair| (pair[1].time - pair[0].time).as_secs() >= 1));
}

#[test]
fn a_forums_topic_and_a_thread_can_be_named() {
    let rig = Rig::new();
    let settings = rig.settings().replace("[1, 2]", "['-5/7', '-5/1', '@news/9']");
    rig.bgctl
        .write_settings(&settings.replace(r#""discord","#, r#""discord", thread = 1234567890123456789,"#));
    rig.settled(&rig.answer(&["--post-to", "telegram:all", "--post-to", "discord"], "news"));
    let topics = |chat| {
        let mut topics: Vec<_> =
            rig.server.taken(chat).iter().map(|post| post.json["message_thread_id"].as_u64()).collect();
        topics.sort();
        topics
    };
    assert_eq!((topics("-5"), topics("\"@news\"")), (vec![None, Some(7)], vec![Some(9)]));
    assert_eq!(rig.server.taken("discord")[0].target, "/discord?thread_id=1234567890123456789&wait=true");
}

#[test]
fn an_empty_result_is_reported_as_a_completion() {
    let rig = Rig::new();
    rig.settled(&rig.answer(&["--post-to", "telegram:ops"], "[bgctl:hud_entry_type=x]\n"));
    assert_eq!(rig.server.taken("1")[0].text(), "Task 1 (cat result) completed");
}

#[test]
fn a_webhook_gets_json_with_a_key_and_its_token() {
    let rig = Rig::new();
    let task = rig.bgctl.run(&["--post-to", "hook", "-c", "echo no space; exit 3"]);
    let post = rig.server.await_taken("hook", 1).remove(0);
    let body = "Command: echo no space; exit 3\nno space";
    let expected = json!({
        "channel": "hook", "event": "failed", "type": "background-task", "task": 1, "host": host_name(),
        "title": "Task 1 failed (exit 3)", "body": body, "text": format!("Task 1 failed (exit 3)\n{body}"),
        "time": rig.bgctl.status(&task)["ended_at"], "idempotency_key": post.headers["idempotency-key"],
    });
    assert_eq!(post.json, expected);
    assert_eq!(post.headers["authorization"], format!("Bearer {TOKEN}"));
}

#[test]
fn the_tasks_proxy_variables_are_honoured() {
    let (rig, proxy) = (Rig::new(), Server::start());
    let post = |variables: &[&str]| {
        let options: Vec<_> = variables.iter().flat_map(|variable| ["--env", variable]).collect();
        let task = rig.bgctl.run(&[&options[..], &["--post-to", "hook", "true"]].concat());
        rig.bgctl.wait(&task);
        task
    };
    let through = format!("http_proxy={}", proxy.url);
    assert!(rig.audience(&post(&[&through])).is_empty());
    assert_eq!(proxy.drain()[0].target, format!("{}/hook", rig.server.url));
    assert_eq!(rig.audience(&post(&[&through, "NO_PROXY=other.test,127.0.0.0/8"])), ["hook"]);
    assert_eq!(rig.audience(&post(&[&through.replacen("http", "https", 1)])), ["hook"]);
    let unknown = post(&[&format!("ALL_PROXY={}", proxy.url.replace("http://", "gopher://me:password@"))]);
    assert!(rig.hindrance(&unknown).starts_with("all_proxy is no HTTP or SOCKS proxy"));
    assert!(proxy.drain().is_empty());
}

#[test]
fn a_socks_proxy_is_honoured() {
    use std::io::{Read, Write};
    let (rig, proxy) = (Rig::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let variable = format!("ALL_PROXY=socks5://{}", proxy.local_addr().unwrap());
    rig.bgctl.run(&["--env", &variable, "--post-to", "hook", "true"]);
    let mut client = proxy.accept().unwrap().0;
    let mut exchange = |length: usize, answer: &[u8]| {
        let mut heard = vec![0; length];
        client.read_exact(&mut heard).and_then(|()| client.write_all(answer)).unwrap();
        heard
    };
    let methods = exchange(2, &[])[1];
    exchange(methods.into(), &[5, 0]);
    assert_eq!(exchange(10, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])[..8], [5, 1, 0, 1, 127, 0, 0, 1]);
    assert_eq!(exchange(10, &[]), b"POST /hook");
}

#[test]
fn a_command_gets_the_message_on_its_input_and_is_found_on_the_tasks_path() {
    let rig = Rig::new();
    let folder = rig.bgctl.folder.path().display();
    fs::write(
        rig.bgctl.path("tell"),
        "#!/bin/sh\n{ echo \"$# $BGCTL_CHANNEL $BGCTL_EVENT $BGCTL_TASK_ID $BGCTL_FROM\"; cat; } >\"$1\"",
    )
    .unwrap();
    fs::set_permissions(rig.bgctl.path("tell"), fs::Permissions::from_mode(0o755)).unwrap();
    rig.configure(&format!("note = {{ type = 'command', command = ['tell', '{folder}/note'] }}"));
    rig.settled(&rig.answer(
        &["--post-to", "note", "--env", &format!("PATH={folder}:/usr/bin:/bin")],
        "$(touch hit) `x`",
    ));
    assert_eq!(
        rig.bgctl.await_file("note"),
        format!("1 note completed 1 {}\n$(touch hit) `x`\n", host_name())
    );
}

#[test]
fn a_command_may_ignore_its_input_refuse_for_good_or_be_tried_again() {
    let rig = Rig::new();
    rig.configure(
        "deaf = { type = 'command', command = ['true'] }
         picky = { type = 'command', command = ['sh', '-c', 'echo bad text >&2; exit 65'] }
         shaky = { type = 'command', command = ['sh', '-c', 'test -e tried || { touch tried; exit 1; }'] }",
    );
    let task =
        rig.answer(&["--post-to", "deaf", "--post-to", "picky", "--post-to", "shaky"], &"x".repeat(200_000));
    let mut outcomes: Vec<_> = rig
        .settled(&task)
        .iter()
        .map(|one| format!("{} {} {}", one["channel"], one["state"], one["error"]))
        .collect();
    outcomes.sort();
    assert_eq!(
        outcomes,
        [
            r#""deaf" "delivered" null"#,
            r#""picky" "refused" "sh ended with exit 65: bad text""#,
            r#""shaky" "delivered" null"#
        ]
    );
}

#[test]
fn a_command_that_hangs_is_ended_with_its_children() {
    let rig = Rig::new();
    rig.configure("slow = { type = 'command', timeout = 2, command = ['sh', '-c', 'sleep 600 & echo $! >child; wait'] }");
    assert!(rig.bgctl.fails(&["channel", "test", "slow"], 1).contains("no answer in time"));
    let child = fs::read_to_string(rig.bgctl.home.join("child")).unwrap().trim().parse().unwrap();
    until("its child has ended", || (!is_alive(child)).then_some(()));
}

#[test]
fn a_desktop_without_a_bus_is_waited_for() {
    let rig = Rig::new();
    rig.configure("desk = { type = 'desktop' }");
    let address = format!("DBUS_SESSION_BUS_ADDRESS=unix:path={}", rig.bgctl.path("no-bus").display());
    let task = rig.bgctl.run(&["--post-to", "desk", "--env", &address, "true"]);
    assert_eq!(rig.hindrance(&task), "cannot reach the session bus; check DBUS_SESSION_BUS_ADDRESS");
    assert_eq!(rig.notifications(&task)[0]["state"], "pending");
}

#[test]
#[ignore = "needs systemd"]
fn a_bus_without_a_notification_server_is_named_as_the_cause() {
    let rig = Rig::new();
    rig.configure("desk = { type = 'desktop' }");
    let task = rig.bgctl.run(&["--post-to", "desk", "true"]);
    assert_eq!(rig.hindrance(&task), "no notification server runs on the session bus");
}

#[test]
fn channel_test_reports_each_recipients_answer_and_uses_the_callers_proxy() {
    let (rig, proxy) = (Rig::new(), Server::start());
    assert_eq!(rig.channel("telegram:all")["health"], "untried");
    rig.server.fail("2", Fault::json(403, json!({"ok": false, "description": "bot was kicked"})));
    let output = rig.bgctl.output(&["channel", "test", "telegram:all"]);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "CHANNEL       CHAT  RESULT     ANSWER\n\
         telegram:all  1     delivered  HTTP 200 OK\n\
         telegram:all  2     failed     HTTP 403 Forbidden: bot was kicked\n"
    );
    assert_eq!(rig.channel("telegram:all")["error"], "2: HTTP 403 Forbidden: bot was kicked");
    assert!(!rig.bgctl.ok(&["channel", "list", "--json"]).contains("secret"));
    succeeded(finish(piped(rig.bgctl.command(&["channel", "test", "hook"]).env("HTTP_PROXY", &proxy.url))));
    assert_eq!((proxy.drain().len(), rig.server.tries("hook").len()), (1, 0));
    rig.bgctl.ok(&["channel", "test", "hud"]);
    assert_eq!(rig.hud().len(), 1);
}
