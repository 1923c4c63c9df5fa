//! `log --screen`.

use std::io;
use std::ops::Range;

use rustix::fs::{Mode, OFlags};

use crate::model::terminal::Size;
use crate::model::terminal::rewind::Wanted;
use crate::model::view::TaskView;
use crate::protocol::lines::shown;
use crate::protocol::log::LogReader;

const MOST_TEXT: usize = 256 << 10;

/// Whole lines. A task without a terminal has no width, so its lines are not wrapped.
pub fn text(
    with_terminal: Option<&TaskView>,
    log: &LogReader,
    range: Range<u64>,
    rows: Option<usize>,
) -> io::Result<String> {
    let (text, rows) = if let Some(task) = with_terminal {
        let size = live_size(task).map_or_else(|| log.terminal_size(), Ok)?;
        (shown::screen(log, range, size)?, rows.unwrap_or(usize::MAX))
    } else {
        let rows = rows.unwrap_or(Size::default().rows.into());
        (shown::transcript(log, range, Wanted { rows: rows.saturating_add(1), bytes: MOST_TEXT })?.text, rows)
    };
    let lines: Vec<_> = text.trim_end().lines().collect();
    Ok(lines[lines.len().saturating_sub(rows)..].iter().flat_map(|line| [line, "\n"]).collect())
}

/// The task may have set a size itself, with `stty`. `None` if its terminal is gone or out of reach.
fn live_size(task: &TaskView) -> Option<Size> {
    let pid = task.pid.filter(|_| !task.state.is_end())?;
    (0..3).find_map(|descriptor| {
        let path = format!("/proc/{pid}/fd/{descriptor}");
        // To open a pipe or a device of the task's could disturb it.
        std::fs::read_link(&path).ok().filter(|target| target.starts_with("/dev/pts"))?;
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let size = rustix::termios::tcgetwinsize(rustix::fs::open(&path, flags, Mode::empty()).ok()?).ok()?;
        (size.ws_row > 0 && size.ws_col > 0).then_some(Size { rows: size.ws_row, columns: size.ws_col })
    })
}
