//! `bgctl results`.

use serde_json::{Value, json};

use crate::common::*;
use crate::life::sweep;

fn ended(bg: &Instance, options: &str, line: &str) -> String {
    let id = sweep(bg, options, line);
    bg.wait(&id);
    id
}

fn column(bg: &Instance, arguments: &[&str], name: &str) -> Value {
    bg.json(&[&["results"], arguments].concat())
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[name].clone())
        .collect()
}

#[test]
fn a_last_line_of_json_gives_flat_columns_that_clash_with_no_others() {
    let bg = Instance::new();
    let line =
        r#"echo '{"early": 1}'; printf '9%%\r{"n": %s, "state": "ok", "val": {"loss": -0.5}}\n\n' {n}"#;
    let id = ended(&bg, "--param n=7", line);
    let mut row = bg.json(&["results", &id])[0].take();
    assert!(row["seconds"].take().is_f64());
    let expected = json!({"id": 2, "n": "7", "state": "completed", "exit_code": 0,
        "seconds": null, "log.state": "ok", "val.loss": -0.5});
    assert_eq!(row, expected);
}

#[test]
fn a_capture_takes_the_last_match_of_the_last_attempt() {
    let bg = Instance::new();
    let line = r"if mkdir {n}; then echo acc=99 loss=3; exit 1; fi
        (({n} == 2)) || printf 'acc=0\nacc=1\r\e[1macc\e[m={n}\n'; seq 30000";
    let id = ended(&bg, "--retries 1 --param n=1..2", line);
    let arguments =
        [&id, "--capture", r"acc=(?P<acc>\d+)", "--capture", r"/LOSS=(?<loss>\d+)|^(?<last>3\d+)$/i"];
    assert_eq!(column(&bg, &arguments, "acc"), json!(["1", null]));
    assert_eq!(column(&bg, &arguments, "last"), json!(["30000", "30000"]));
    assert!(bg.fails(&["results", &id, "--capture", "acc=(.*)"], 2).contains("no named group"));
}

#[test]
fn numbers_sort_as_numbers_with_missing_values_last() {
    let bg = Instance::new();
    let id = ended(&bg, "--param x=10,none,9,NaN,-1e2", "[ {x} = none ] || echo v={x}");
    let sorted = |order| column(&bg, &[&id, "--capture", "v=(?<v>.+)", "--sort", order], "x");
    assert_eq!(sorted("v"), json!(["-1e2", "9", "10", "NaN", "none"]));
    assert_eq!(sorted("-v"), json!(["10", "9", "-1e2", "NaN", "none"]));
    assert!(bg.fails(&["results", &id, "--sort", "v"], 2).contains("id, x, state"));
}

#[test]
fn csv_has_no_formula_and_no_escape_and_keeps_negative_numbers() {
    let bg = Instance::new();
    let line = r#"echo '{"@a": -1.5e-3, "b": "-2+3", "c": "x,\"y\"\nz", "d": "\u001b[2J"}'; : {p}"#;
    let csv = bg.ok(&["results", &ended(&bg, "--param p==SUM(A1)", line), "--csv"]);
    assert!(csv.starts_with("id,p,state,exit_code,seconds,'@a,b,c,d\n2,'=SUM(A1),completed,0,"), "{csv}");
    assert!(csv.ends_with(",-1.5e-3,'-2+3,\"x,\"\"y\"\"\nz\",\\u{1b}[2J\n"), "{csv}");
}

#[test]
fn it_has_every_row_while_the_sweep_runs() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = sweep(&bg, "-j 1 --param n=1..3", "echo step={n}; (({n} != 2)) || read <gate");
    bg.await_output("3", "step");
    assert_eq!(column(&bg, &[&id], "state"), json!(["completed", "running", "queued"]));
    assert_eq!(column(&bg, &[&id, "--capture", "=(?<step>.)"], "step"), json!(["1", "2", null]));
    assert!(bg.fails(&["results", "3"], 1).contains("name its sweep, 1"));
}

#[test]
fn a_rerun_of_a_rerun_has_every_row_even_once_the_first_sweep_is_cleared() {
    let bg = Instance::new();
    let line = r#"echo >>tries{n}; echo "{\"tries\": $(wc -l <tries{n})}"; (($(wc -l <tries{n}) >= {n}))"#;
    let first = ended(&bg, "--param n=3,1,2", line);
    let rerun = |id: &str| {
        let id = bg.ok(&["rerun", id]).trim().to_owned();
        bg.wait(&id);
        id
    };
    let third = rerun(&rerun(&first));
    bg.ok(&["clear", &first]);
    assert_eq!(column(&bg, &[&third], "tries"), json!([3, 1, 2]));
    assert_eq!(column(&bg, &[&third], "id"), json!([9, 3, 7]));
}

#[test]
fn a_prompts_result_has_a_column() {
    let bg = Instance::with_settings("[runners.parrot]\ncommand = [\"cat\"]\n");
    let id = bg.ok(&["sweep", "--param", "n=1..2", "--runner", "parrot", "--prompt", "say {n}"]);
    assert_eq!(bg.wait(id.trim()), 0);
    assert_eq!(column(&bg, &[id.trim()], "result"), json!(["say 1", "say 2"]));
}
