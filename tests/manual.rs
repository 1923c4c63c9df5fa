//! The man pages and completions are made from the command definitions, and must not fall behind
//! them. `man/regenerate` writes them afresh.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

const DATE: &str = "2027-01-02";
const WIDTH: usize = 78;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn generated_files_match_the_commands() {
    let mut command = bgctl::cli::Cli::command().disable_help_subcommand(true);
    command.build();
    let mut wanted = BTreeMap::new();
    add_pages(&command, &mut wanted);
    for (shell, file) in [(Shell::Bash, "bgctl"), (Shell::Zsh, "_bgctl"), (Shell::Fish, "bgctl.fish")] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "bgctl", &mut script);
        wanted.insert(root().join("packaging/completions").join(file), String::from_utf8(script).unwrap());
    }
    let pages = || fs::read_dir(root().join("man/man1")).unwrap().map(|entry| entry.unwrap().path());
    if std::env::var_os("BGCTL_REGENERATE").is_some() {
        pages().for_each(|page| fs::remove_file(page).unwrap());
        wanted.iter().for_each(|(path, text)| fs::write(path, text).unwrap());
    }
    let changed = wanted.iter().filter(|(path, text)| fs::read_to_string(path).ok().as_ref() != Some(text));
    let stale: Vec<_> = changed
        .map(|(path, _)| path.clone())
        .chain(pages().filter(|page| !wanted.contains_key(page)))
        .collect();
    assert!(stale.is_empty(), "run man/regenerate; these are out of date: {stale:#?}");
}

#[test]
fn the_example_in_the_settings_page_is_valid() {
    let page = fs::read_to_string(root().join("man/man5/bgctl-config.5")).unwrap();
    let example = page.split_once(".SH EXAMPLE\n.nf\n").unwrap().1.split_once(".fi\n").unwrap().0;
    bgctl::config::Settings::parse(example.replace("\\-", "-")).unwrap();
}

/// A page for each command, and one more for each of its own subcommands.
fn add_pages(command: &Command, pages: &mut BTreeMap<PathBuf, String>) {
    let name = command.get_display_name().unwrap_or(command.get_name());
    pages.insert(root().join(format!("man/man1/{name}.1")), page(command, name));
    command.get_subcommands().filter(|inner| !inner.is_hide_set()).for_each(|inner| add_pages(inner, pages));
}

fn page(command: &Command, name: &str) -> String {
    let man = Man::new(command.clone());
    let generated = |render: fn(&Man, &mut dyn std::io::Write) -> std::io::Result<()>| {
        let mut roff = Vec::new();
        render(&man, &mut roff).unwrap();
        tidy(&String::from_utf8(roff).unwrap())
    };
    let by_hand = |part: &str| fs::read_to_string(root().join(format!("man/sections/{name}.{part}"))).ok();
    let usage = command.clone().render_usage().to_string();
    let usage: String =
        usage.trim_start_matches("Usage:").lines().map(|line| format!("{}\n", line.trim())).collect();
    let (notes, examples) = command.get_after_help().map_or_else(Default::default, |help| {
        let help = help.to_string();
        help.split_once("Examples:\n")
            .map_or((help.clone(), String::new()), |(notes, examples)| (notes.into(), examples.into()))
    });

    let mut page = format!(".\\\" Made by man/regenerate.\n.TH {} 1 {DATE} bgctl\n", name.to_uppercase());
    page += &generated(Man::render_name_section);
    page += &format!(".SH SYNOPSIS\n{}", verbatim(&usage));
    page += &by_hand("head").unwrap_or_else(|| generated(Man::render_description_section));
    if !notes.trim().is_empty() {
        page += &tidy(&format!(".PP\n{}\n", escaped(notes.trim()).replace("\n\n", "\n.PP\n")));
    }
    page += &generated(Man::render_options_section);
    if command.has_subcommands() {
        page += &generated(Man::render_subcommands_section);
    }
    if !examples.is_empty() {
        page += &format!(".SH EXAMPLES\n{}", verbatim(&examples));
    }
    let parent = name.rsplit_once('-').map_or(name, |(parent, _)| parent).replace('-', "\\-");
    page + &by_hand("tail").unwrap_or(format!(".SH SEE ALSO\n.BR {parent} (1)\n"))
}

fn escaped(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga");
    text.replace("\n.", "\n\\&.")
}

fn verbatim(text: &str) -> String {
    format!(".nf\n{}\n.fi\n", escaped(text.trim_end()))
}

/// clap_mangen's roff, without what `mandoc -T lint` objects to.
fn tidy(roff: &str) -> String {
    let roff = roff.replace("\\*(Aq", "\\(aq").replace("\n.br\n\n.br\n", "\n.IP\n");
    let mut tidied = String::new();
    let mut is_tag = false;
    for line in roff.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.contains(".ds Aq")) {
        let mut rest = line;
        while let Some(space) = (!is_tag && !line.starts_with('.')).then(|| break_point(rest)).flatten() {
            tidied += &format!("{}\n", rest[..space].trim_end());
            rest = rest[space..].trim_start();
            tidied.extend(rest.starts_with('.').then_some("\\&"));
        }
        tidied += &format!("{rest}\n");
        is_tag = line == ".TP";
    }
    tidied
}

fn break_point(line: &str) -> Option<usize> {
    line.as_bytes().get(..WIDTH)?.iter().rposition(|&byte| byte == b' ')
}
