//! `schedule import`.

use std::fs;

use serde_json::Value;

use crate::{Scheduler, text};

#[test]
#[ignore = "needs systemd"]
fn jobs_run_as_under_cron_and_a_second_import_doubles_nothing() {
    let bgctl = Scheduler::new();
    let crontab = format!(
        "HOME={}\nWHO = ' first '\n@yearly echo \"[$WHO] $PATH $BGCTL_HOME$PWD 5\\%\"\nWHO=second\n0 0 1 1 * echo $WHO; cat%a%b\n",
        bgctl.folder.path().display()
    );
    fs::write(bgctl.path("crontab"), crontab).unwrap();
    let imported = bgctl.json(&["schedule", "import", "crontab"]);
    assert_eq!(bgctl.json(&["schedule", "import", "crontab"]), imported);
    assert_eq!(bgctl.json(&["schedule", "list"]).as_array().unwrap().len(), 2);
    let first = format!("[ first ] /usr/bin:/bin {} 5%\n", bgctl.folder.path().display());
    for (index, output) in [&first, "second\na\nb\n"].into_iter().enumerate() {
        let id = bgctl.fire(text(&imported[index]["name"]));
        assert_eq!((bgctl.wait(&id), &*bgctl.log(&id)), (0, output));
    }
}

#[test]
#[ignore = "needs systemd"]
fn each_line_that_cannot_be_taken_is_named_and_the_rest_are_taken() {
    let bgctl = Scheduler::new();
    let crontab = "@reboot true\n# note\nexport TOKEN=s3cret\n0 0 30 2 * true\n@yearly true\n* * * * *\n@daily root true\n";
    for (options, made) in [(&["--dry-run"][..], 0), (&[], 1)] {
        let arguments = [&["schedule", "import", "--json", "-"], options].concat();
        let output = bgctl.output_with_input(&arguments, crontab.as_bytes());
        let complaints = String::from_utf8(output.stderr).unwrap();
        let named: Vec<_> =
            (1..=7).filter(|line| complaints.contains(&format!("line {line} was left out"))).collect();
        assert_eq!(named, [1, 3, 4, 6, 7], "{complaints}");
        assert!(!complaints.contains("s3cret"));
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()[0]["line"], 5);
        assert_eq!(bgctl.json(&["schedule", "list"]).as_array().unwrap().len(), made);
    }
}
