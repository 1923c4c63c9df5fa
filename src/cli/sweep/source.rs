//! Reading a sweep's rows, from a file or from standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::table;
use crate::cli::{lines, output};
use crate::error::{Context, Error, Result};
use crate::model::sweep::rows::Rows;
use crate::model::sweep::{LINE, MOST_MEMBERS, check};

const LARGEST_INPUT: u64 = 256 << 20;
const INPUT: &str = "the input";
/// A pipe that stays silent for this long may be one that nobody means to write to.
const PATIENCE: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

#[derive(Clone, Copy, PartialEq)]
pub enum Lines {
    Values,
    Commands,
    /// Either, each ended by a NUL and taken exactly as it is.
    Exact,
}

pub fn table(path: &Path) -> Result<Rows> {
    if path == "-" {
        return table::parse(&read(io::stdin(), "the table", INPUT)?, INPUT);
    }
    let source = path.display().to_string();
    let file = File::open(path).context(format_args!("cannot read {source}"))?;
    table::parse(&read(file, "the table", &source)?, &source)
}

pub fn lines(kind: Lines) -> Result<Rows> {
    let wanted = if kind == Lines::Commands { "the sweep's commands" } else { "the sweep's values" };
    let text = read(io::stdin(), wanted, INPUT)?;
    let mut rows = Rows::new(vec![LINE.to_owned()], INPUT);
    let mut add = |number, line: &[u8]| {
        if rows.count() == MOST_MEMBERS {
            return Err(check::too_many());
        }
        rows.push(number, [line]);
        Ok(())
    };
    match kind {
        Lines::Exact if text.ends_with(b"\n") && !text.contains(&0) => {
            return Err(Error::usage("the input has lines and no NUL; leave out -0, or use find's -print0"));
        }
        Lines::Exact => {
            let items = text.split(|&byte| byte == 0).enumerate();
            items.filter(|(_, item)| !item.is_empty()).try_for_each(|(index, item)| add(index + 1, item))?;
        }
        Lines::Values | Lines::Commands if text.ends_with(b"\0") => {
            return Err(Error::usage(
                "the input ends in a NUL; add -0 if that ends each value, or save it as UTF-8",
            ));
        }
        Lines::Values => lines::each(&text, INPUT, add)?,
        Lines::Commands => lines::each_command(&text, INPUT, add)?,
    }
    Ok(rows)
}

fn read(input: impl Read + AsFd, wanted: &str, source: &str) -> Result<Vec<u8>> {
    if input.as_fd().is_terminal() {
        output::say(&format!("type {wanted}, and end with Ctrl-D"));
    } else if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&PATIENCE)) == Ok(0) {
        output::say(&format!("waiting for {wanted} from {source}"));
    }
    let mut text = Vec::new();
    input.take(LARGEST_INPUT + 1).read_to_end(&mut text).context(format_args!("cannot read {source}"))?;
    let fault = match *text {
        _ if text.len() as u64 > LARGEST_INPUT => "is larger than the limit of 256 MiB; split it",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "is in UTF-16; save it as UTF-8",
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "is a workbook or an archive; save it as CSV"
        }
        _ => return Ok(text),
    };
    Err(Error::usage(format!("{source} {fault}")))
}
