//! `bgctl sweep`: from the command line, tables and standard input to each member's command.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::common::{Instance, finish, piped, succeeded};

/// The members' commands, or the refusal.
fn dry_run(bg: &Instance, arguments: &[&str], input: &[u8]) -> Result<Vec<String>, String> {
    let output = bg.output_with_input(&[&["sweep", "--dry-run"], arguments].concat(), input);
    if output.status.success() {
        return Ok(succeeded(output).lines().map(String::from).collect());
    }
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), message.lines().count(), &*output.stdout),
        (Some(2), 1, &[][..]),
        "{message}"
    );
    Err(message)
}

#[track_caller]
fn assert_refused(bg: &Instance, arguments: &[&str], input: &[u8], cause: &str) {
    let message = dry_run(bg, arguments, input).unwrap_err();
    assert!(message.contains(cause), "{arguments:?}: {message}");
}

/// Each member's output, once all have completed.
fn outputs(bg: &Instance, arguments: &[&str], input: &[u8]) -> Vec<String> {
    let id = succeeded(bg.output_with_input(&[&["sweep"], arguments].concat(), input));
    members_outputs(bg, id.trim())
}

fn members_outputs(bg: &Instance, sweep: &str) -> Vec<String> {
    assert_eq!(bg.wait(sweep), 0);
    let (id, total): (u64, _) =
        (sweep.parse().unwrap(), bg.status(sweep)["members"]["total"].as_u64().unwrap());
    (id + 1..=id + total).map(|member| bg.log(&member.to_string())).collect()
}

#[test]
fn parameters_multiply_and_the_last_changes_fastest() {
    let bg = Instance::new();
    let arguments = ["--param", "lr=0.1,a b", "--param", "n=2..1", "--", "printf", "<%s>", "{#}:{lr}", "{n}"];
    assert_eq!(outputs(&bg, &arguments, b""), ["<1:0.1><2>", "<2:0.1><1>", "<3:a b><2>", "<4:a b><1>"]);
}

#[test]
fn a_list_may_hold_ranges_and_only_whole_numbers_make_one() {
    let bg = Instance::new();
    let values = |list: &str| {
        dry_run(&bg, &["--param", list, "-c", ": {v}"], b"").unwrap().join("").replace(": ", " ")
    };
    assert_eq!(values("v=08..10"), " 08 09 10");
    assert_eq!(values("v=,-1..1,../in,main..next"), " '' -1 0 1 ../in main..next");
    for (list, cause) in [
        ("v", "write NAME="),
        ("v=", "no values"),
        ("v=a,", "ends in a comma"),
        ("v=0.1..0.5", "no range of whole numbers"),
        ("v=1..9..2", "no range of whole numbers"),
        ("v=0..10000000", "at most 10000000 members"),
        ("v=-9223372036854775808..9223372036854775807", "at most 10000000 members"),
        ("v=a,1..999999", "at most 100000 values"),
        ("state=a", "bgctl results"),
        ("2=a", "no letter"),
    ] {
        assert_refused(&bg, &["--param", list, "-c", ": {v}"], b"", cause);
    }
}

#[test]
fn a_line_is_cut_as_gnu_parallel_cuts_it() {
    let bg = Instance::new();
    let input = b"in/a.tar.gz\na.b/c\n.rc\na//b/\n/x\n";
    assert_eq!(
        dry_run(&bg, &["-c", ": {.} {/} {//} {/.}"], input).unwrap(),
        [": in/a.tar a.tar.gz in a.tar", ": a.b/c c a.b c", ": '' .rc . ''", ": a//b/ '' a ''", ": /x x / x"]
    );
}

#[test]
fn other_braces_stay_as_they_are() {
    let bg = Instance::new();
    let others = r#"${n} {a,b} {{n}} {{.}} '{print $1}' 'x{2}'"#;
    let line = format!(r#": {others} {{{{}}}} '{{"n":{{n}}}}'"#);
    assert_eq!(
        dry_run(&bg, &["--param", "n=7", "-c", &line], b"").unwrap(),
        [format!(r#": {others} {{}} '{{"n":7}}'"#)]
    );
}

#[test]
fn a_line_is_the_last_argument_only_where_there_is_no_placeholder() {
    let bg = Instance::new();
    let commands = |arguments: &[&str]| dry_run(&bg, arguments, b"\xef\xbb\xbf#a b\r\n\n \nc").unwrap();
    assert_eq!(commands(&["cat"]), ["cat '#a b'", "cat c"]);
    assert_eq!(commands(&["-c", "true | wc\n"]), ["true | wc '#a b'", "true | wc c"]);
    assert_eq!(commands(&["echo", "{#}"]), ["echo 1", "echo 2"]);
    assert_eq!(commands(&["-e", "F={}", "make"]), ["export F='#a b' && make", "export F=c && make"]);
    assert_eq!(commands(&["--param", "q=1..2", "echo", "{/}{q}"])[1..3], ["echo '#a b2'", "echo c1"]);
}

#[test]
fn any_file_name_reaches_its_command_as_it_is() {
    let bg = Instance::new();
    let names = ["it's \"$(touch ran)\" `x` \\ *", " two\nlines\r", "{} {#}"];
    let input = names.join("\0");
    let script = r#"printf '<%s>' {} '{}' "{}" "$(printf %s {})""#;
    let expected = names.map(|name| format!("<{name}>").repeat(4));
    assert_eq!(outputs(&bg, &["-0", "-c", script], input.as_bytes()), expected);
    assert_eq!(outputs(&bg, &["-0", "env", "sh", "-ec", script], input.as_bytes()), expected);

    outputs(&bg, &["-0", "touch"], b"caf\xe9\0");
    assert_eq!(succeeded(bg.typed("ls caf$'\\xe9' | wc -l; ls | grep -c ^ran$ || true")), "1\n0\n");
}

#[test]
fn a_value_that_cannot_stay_text_refuses_the_whole_sweep() {
    let bg = Instance::new();
    for (arguments, place) in [
        (&["-c", "echo `cat {}`"][..], "in backticks"),
        (&["-c", "cat <<END\n{}\nEND"], "in a here-document"),
        (&["sh", "-c", "eval echo {}"], "eval"),
        (&["timeout", "5", "ssh", "big", "cat", "{}"], "ssh"),
        (&["zsh", "-c", "echo {}"], "another shell"),
    ] {
        assert_eq!(dry_run(&bg, arguments, b"in/a.txt\n").map(|_| ()), Ok(()));
        let message = dry_run(&bg, arguments, b"in/a.txt\n\na b\n").unwrap_err();
        assert!(
            message.contains("line 3 of the input: 'a b' for {}") && message.contains(place),
            "{message}"
        );
    }
    assert_refused(&bg, &["-c", "cat <<END\n{}\nEND"], b"END\n", "which it could end");
    assert_refused(&bg, &["--param", "n=08..10", "-c", "echo $(({n}))"], b"", "no leading zero");

    bg.fails(&["sweep", "--param", "v=a,b c", "-c", "eval touch {v}"], 2);
    assert_eq!(bg.ok(&["list", "--json"]).trim(), "[]");
}

#[test]
fn each_member_has_its_own_folder_and_variables() {
    let bg = Instance::new();
    fs::create_dir_all(bg.path("{d}/near")).unwrap();
    fs::create_dir(bg.path("far")).unwrap();
    let far = bg.path("far").canonicalize().unwrap().display().to_string();
    let line = format!(
        r#"cd '{{d}}' && KEPT='{{d}}' bgctl sweep --param d=near,{far} --cwd {{d}} -e 'N={{#}} $x' -c 'echo "$(pwd -P) $N $KEPT"'"#
    );
    let near = far.replace("/far", "/{d}/near");
    assert_eq!(
        members_outputs(&bg, succeeded(bg.typed(&line)).trim()),
        [format!("{near} 1 $x {{d}}\n"), format!("{far} 2 $x {{d}}\n")]
    );
    assert_refused(&bg, &["--param", "d=,a", "--cwd", "{d}", "make"], b"", "names no folder");
}

#[test]
fn commands_are_read_as_a_batch_is_and_keep_their_braces() {
    let bg = Instance::new();
    assert_eq!(outputs(&bg, &[], b"# first\necho {} {#} | cat\r\n\necho $((1 + 1))"), ["{} {#}\n", "2\n"]);
    assert_refused(&bg, &[], b"true\necho \\\n", "line 2 of the input ends in a backslash");
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let bg = Instance::new();
    for table in [
        "name,the size\na b,1\n\"x,;\"\"\",\n",
        "\u{feff}name;the size\r\n\r\na b;1\r\n;\r\n\"x,;\"\"\";",
        "name\tthe size\t\ra b\t1\t\rx,;\"\t\r",
        "sep=;\nname;the size\na b;1\n\"x,;\"\"\";\"\"\n",
        ",name,the size\n0,a b,1\n1,\"x,;\"\"\",\n",
        "name, the size\na b, 1\n\"x,;\"\"\", \n",
    ] {
        let commands = dry_run(&bg, &["--from", "-", "-c", ": {name} {the size}"], table.as_bytes());
        assert_eq!(commands.unwrap(), [": 'a b' 1", ": 'x,;\"' ''"], "{table:?}");
    }
    fs::write(bg.path("runs.csv"), "a,unused\n\"1\n2\",x\n3,y\n").unwrap();
    let arguments = ["--from", "runs.csv", "--param", "b=x,y", "printf", "{a}{b}"];
    assert_eq!(outputs(&bg, &arguments, b""), ["1\n2x", "1\n2y", "3x", "3y"]);
}

#[test]
fn a_bad_table_is_refused_with_its_line_and_the_cause() {
    let bg = Instance::new();
    let long = format!("a,b\n1,2\n{},3\n4,5\n", "x".repeat(128 << 10));
    for (table, cause) in [
        (&b""[..], "is empty"),
        (b"a,b\n,\n", "has no row"),
        (b"a,b\r\n\r\n\"1\r\n\",2\r\n3\r\n", "line 5 of the input has 1 cell, but line 1 names 2"),
        (b"My runs,,\na,b,c\n", "line 2 of the input has 3 cells"),
        (b"a,,b\n1,2,3\n", "column 2"),
        (b"a,b\n1,\"2\n3,4\n", "line 2 of the input has a quote"),
        (b"a,b\n\"1\" inch,2\n", "line 2 of the input has a quote"),
        (b"a, b\n1, \"2\"\n", "a blank before a quote"),
        (b"a,b\n1,2\na,b\n", "line 3 of the input names the columns again"),
        (b"a,a\n1,2\n", "'a' twice"),
        (b"a,id\n1,2\n", "'id' is a column that bgctl results"),
        (b"1,2\n3,4\n", "should name the columns"),
        (b"b,c\n1,2\n", "no column of the table is used"),
        (b"a,b\n1,\0\n", "line 2 of the input holds a NUL"),
        (b"a\ncaf\xe9\n", "line 2 of the input is not UTF-8"),
        (b"\xff\xfea\0", "UTF-16"),
        (b"PK\x03\x04", "workbook"),
        (long.as_bytes(), "line 3 of the input: an argument, shell line or variable is longer"),
    ] {
        assert_refused(&bg, &["--from", "-", "echo", "{a}"], table, cause);
    }
}

#[test]
fn a_member_too_long_for_the_kernel_is_found_whichever_values_make_it() {
    let bg = Instance::new();
    let (half, quotes) = (format!("v=a,{}", "x".repeat(70_000)), "'".repeat(40_000));
    assert!(dry_run(&bg, &["--param", &half, "echo", "{v}", "{}"], half.as_bytes()).is_ok());
    assert_refused(&bg, &["--param", &half, "echo", "{v}{}"], half.as_bytes(), "128 KiB");
    assert_refused(&bg, &["--param", &half, "-e", "V={v}{v}", "true"], b"", "value 2 of 'v'");
    assert_refused(&bg, &["-c", "echo {}"], format!("{half}\n{quotes}\n").as_bytes(), "line 2 of the input");
}

#[test]
fn what_could_not_be_meant_is_refused() {
    let bg = Instance::new();
    for (arguments, input, cause) in [
        (&["--param", "a=1", "--param", "b=1", "echo", "{a}", "${b}"][..], &b""[..], "'b' is never used"),
        (&["--param", "a=1", "--param", "a=2", "echo", "{a}"], b"", "two parameters named 'a'"),
        (&["--param", "a=1", "echo", "{a}", "{}"], b"", "write {{}}"),
        (&["echo"], b"\n", "would be empty"),
        (&[], b"# none\n", "no commands"),
        (&["-c", " "], b"a\n", "the command is empty"),
        (&["echo"], b"a\0b\0", "add -0"),
        (&["-0", "echo"], b"a\nb\n", "leave out -0"),
        (&["-0", "--param", "a=1", "echo", "{a}"], b"", "-0 is for"),
        (&["--from", "-"], b"a\n1\n", "--from needs a command"),
        (&["--from", "-", "echo", "{}"], b"a\n1\n", "write {a}"),
        (&["--input", "-", "echo"], b"a\n", "cannot serve both"),
        (&["--model", "m", "echo"], b"a\n", "are for --prompt"),
        (&["--prompt", "Read {}"], b"caf\xe9\n", "is not UTF-8"),
        (&["echo", ":::", "a"], b"", "GNU parallel's"),
        (&["gzip {}"], b"a\n", "sweep -c"),
    ] {
        assert_refused(&bg, arguments, input, cause);
    }
    let endless = bg.typed("yes | bgctl sweep echo");
    assert!(String::from_utf8_lossy(&endless.stderr).contains("limit of 256 MiB"));
}

#[test]
fn a_mistyped_column_and_a_stray_space_are_pointed_out() {
    let bg = Instance::new();
    fs::write(bg.path("runs.csv"), "name,size\na,1\nb ,2\n").unwrap();
    let remark = |word| bg.remark(&["sweep", "--dry-run", "--from", "runs.csv", "echo", "{size}", word]);
    assert_eq!(remark("x"), "");
    assert!(remark("{Name}").contains("{Name} names no parameter"));
    assert!(remark("{name}").contains("line 3 of runs.csv has a value that starts or ends with a space"));
}

#[test]
fn input_is_read_only_when_it_is_needed_and_a_wait_for_it_is_told() {
    let bg = Instance::new();
    let start = |arguments: &[&str]| {
        let mut child =
            piped(bg.command(&[&["sweep", "--dry-run"], arguments].concat()).stdin(Stdio::piped()));
        (child.stdin.take().unwrap(), child)
    };
    let (_open, child) = start(&["--param", "n=1", "echo", "{n}"]);
    assert_eq!(succeeded(finish(child)), "echo 1\n");
    let (_open, child) = start(&["--param", "n=1", "echo", "{}"]);
    assert_eq!(finish(child).status.code(), Some(2));

    let (open, mut child) = start(&["echo"]);
    let mut told = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(told.next().unwrap().unwrap(), "bgctl: waiting for the sweep's values from the input");
    drop(open);
    assert_eq!(child.wait().unwrap().code(), Some(2));
}

#[test]
fn a_dry_run_starts_no_daemon() {
    let bg = Instance::new();
    let members =
        bg.json_lines(&["sweep", "--dry-run", "--param", "n=1", "--cwd", "/{n}", "-e", "N={n}", "make"]);
    assert_eq!(members, [json!({"command": "make", "cwd": "/1", "env": {"N": "1"}, "params": {"n": "1"}})]);
    assert!(!bg.home.join("bgctl.db").exists());
}

#[test]
fn each_member_of_a_sweep_of_prompts_is_asked_with_its_own_values() {
    let bg = Instance::with_settings("[runners.echo]\ncommand = [\"cat\"]\n");
    let answers = outputs(
        &bg,
        &["--runner", "echo", "--context", "In {//}", "--prompt", "Review {/}"],
        b"a/it's\nb/c\n",
    );
    for (answer, (context, text)) in answers.iter().zip([("In a", "Review it's"), ("In b", "Review c")]) {
        assert!(answer.contains(context) && answer.contains(text), "{answer}");
    }
    assert_eq!(answers.len(), 2);
}
