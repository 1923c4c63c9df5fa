//! Printing. Nothing here panics on a closed pipe, and colour goes to terminals only.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use anstyle::Style;
use serde::Serialize;

use crate::error::Result;
use crate::model::text;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();

/// Standard output. Call [`Write::flush`] at the end, or an error goes unseen.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(32 << 10, io::stdout().lock())
}

pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

/// One line of JSON.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n")?)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = stdout();
    write_json(&mut out, value)?;
    Ok(out.flush()?)
}

/// One line for the user, on standard error.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("bgctl: {}\n", text::one_line(message)).as_bytes());
}

/// What the daemon has to add to a command that has succeeded.
pub fn remark(notice: Option<String>) {
    notice.iter().for_each(|notice| say(notice));
}

pub fn has_colour() -> bool {
    let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdout().is_terminal() && !is_unwanted
}

/// `None` if standard output is no terminal.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}
