//! What was stored by any released format opens whole. See `tests/fixtures/write`.

mod common;

use common::*;
use serde_json::Value;

/// Later versions may say more, and the folder is elsewhere now.
fn assert_still_said(then: &Value, now: &Value, path: &str) {
    const CHANGING: [&str; 6] = ["log", "backend", "redelivered", "next", "next_run", "unit"];
    match then {
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(name, _)| !CHANGING.contains(&name.as_str()));
            lasting.for_each(|(name, value)| assert_still_said(value, &now[name], &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| assert_still_said(item, &now[index], &format!("{path}[{index}]")));
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn format_1_opens_whole() {
    let bg = Instance::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.tar.gz");
    succeeded(bg.program("tar").args(["--no-same-owner", "-xf", archive]).output().unwrap());
    let values = |text: String| {
        serde_json::Deserializer::from_str(&text)
            .into_iter()
            .map(Result::<Value, _>::unwrap)
            .collect::<Value>()
    };
    let reports: [(&str, &[&str]); 5] = [
        ("tasks", &["list", "--state", "completed,failed,skipped,queued"]),
        ("events", &["events"]),
        ("hud", &["hud"]),
        ("wakes", &["wakes", "--inbox", "agent"]),
        ("schedules", &["schedule", "list"]),
    ];
    for (name, arguments) in reports {
        let then = values(std::fs::read_to_string(bg.path("said").join(name)).unwrap());
        assert!(then.to_string().len() > 100, "{name}");
        assert_still_said(&then, &values(bg.ok(&[arguments, &["--json"]].concat())), name);
    }
    assert_eq!(bg.output(&["log", "build"]).stdout, b"ready \xff\n");
    assert_eq!(bg.ok(&["log", "3", "-n", "1"]) + &bg.ok(&["log", "2", "--attempt", "2"]), "9999\nbroken\n");
    assert_eq!(bg.end("7"), ("interrupted".into(), "reboot".into()));

    bg.ok(&["group", "resume", "gpu"]);
    assert_eq!((bg.wait("6"), &*bg.log("6")), (0, "kept\n"));
    bg.write_settings("[channels.pager]\ntype = 'command'\ncommand = ['cat']\n");
    until("the pending notification is sent", || {
        (bg.status("2")["notifications"][0]["state"] == "delivered").then_some(())
    });
    assert_eq!(bg.shell("true"), "8");
}
