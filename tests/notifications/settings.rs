//! Channel settings, as people save and mistype them.

use std::fs;

use bgctl::config::Settings;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::Rig;
use crate::common::{finish, piped, succeeded};
use crate::server::TOKEN;

#[test]
fn a_file_from_windows_with_a_token_file_under_home_works() {
    let rig = Rig::new();
    let url = &rig.server.url;
    let settings = format!(
        "\u{feff}[channels.\"telegram:all\"]\ntype = 'telegram'\nurl = ' {url}/'\ntoken_file = '~/token'\nchats = [1, \" 2\", '-3', '1', '@news']\n"
    );
    rig.bgctl.write_settings(&settings.replace('\n', "\r\n"));
    // The daemon takes its home folder from whoever starts it.
    succeeded(finish(piped(rig.bgctl.command(&["list"]).env("HOME", rig.bgctl.folder.path()))));
    assert_eq!(rig.channel("telegram:all")["recipients"], json!(["1", "2", "-3", "@news"]));
    let task = rig.say("Telegram:All", "word");
    assert!(rig.hindrance(&task).starts_with(&format!("cannot read {}", rig.bgctl.path("token").display())));
    fs::write(rig.bgctl.path("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    assert_eq!(rig.audience(&task), ["\"@news\"", "-3", "1", "2"]);
}

#[test]
fn a_mistake_names_its_line_and_no_secret() {
    let telegram = "type = 'telegram'\ntoken = 'secret'";
    for (name, table, line, words) in [
        ("telegram", &*format!("{telegram}\nchats = 1"), 2, "telegram:all"),
        ("None", "type = 'desktop'", 2, "has the name of 'none'"),
        ("'a b'", "type = 'desktop'", 2, "without spaces"),
        ("hud", "type = 'desktop'", 2, "forwarded"),
        ("a", "url = 'http://secret.test'", 2, "needs a type"),
        ("a", "type = 'telegrm'", 3, "expected one of"),
        ("a", telegram, 2, "needs chats"),
        ("a", &format!("{telegram}\nchats = []"), 2, "needs chats"),
        ("a", &format!("{telegram}\nchats = '1, 2'"), 5, "whole number"),
        ("a", &format!("{telegram}\nchats = [1.001]"), 5, "whole number"),
        ("a", &format!("{telegram}\nchat_id = 1"), 5, "unknown field `chat_id`"),
        ("a", &format!("{telegram}\nchats = 1\ntoken_file = 'x'"), 2, "keep one"),
        ("a", &format!("{telegram}\nchats = '1/general'"), 5, "CHAT/TOPIC"),
        ("a", &format!("{telegram}\nchats = 1\ntopic = '7'"), 2, "part of its chat"),
        ("a", "type = 'discord'\nthread = 'secret'", 4, "thread's id"),
        ("a", "type = 'desktop'\nfrom = 'secret'", 2, "takes no from"),
        ("a", "type = 'slack'\nfrom = \"secret\\nname\"", 4, "one line"),
        ("a", "type = 'slack'\nurl = 'secret.test/x'", 2, "https://"),
        ("a", "type = 'slack'\nurl = 'https://a.test'\ntoken = 'secret'", 2, "takes no token"),
        ("a", "type = 'ntfy'\nurl = 'https://secret.test/'", 2, "needs a topic"),
        ("a", "type = 'command'\ncommand = 'mail secret'", 4, "list of words"),
        ("a", "type = 'desktop'\ntimeout = 0", 4, "above 0"),
    ] {
        let error = Settings::parse(format!("\n[channels.{name}]\n{table}")).unwrap_err();
        assert!(
            error.starts_with(&format!("line {line}:")) && error.contains(words) && !error.contains("secret"),
            "{table}: {error}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_chat_is_the_same_as_a_number_and_as_a_string(chat in any::<i64>()) {
        let settings = Settings::parse(format!("channels.a = {{ type = 'telegram', token = 't', chats = [{chat}, '{chat}'] }}")).unwrap();
        prop_assert_eq!(settings.channels.get("a").unwrap().recipients(), [chat.to_string()]);
    }

    #[test]
    fn any_ntfy_address_is_read_or_refused_in_one_line(url in "(https://)?[a-z/:é@?. ]{0,12}") {
        let error = Settings::parse(format!("channels.a = {{ type = 'ntfy', url = '{url}' }}")).err();
        prop_assert!(error.is_none_or(|error| error.lines().count() == 1));
    }
}
