//! `bgctl send`.

mod keys;

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;

use super::attach;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::TaskRef;
use crate::model::bytes::Bytes;
use crate::model::view::TaskView;
use crate::protocol::requests::{SendInput, Status};
use keys::{Key, Reader};

const LARGEST_INPUT: u64 = 8 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl send 12 yes
  bgctl send 12 --key down,down,enter
  bgctl send 12 'git sta' --key tab
  bgctl send 12 --eof - < input.txt")]
pub struct Args {
    task: TaskRef,
    /// The text, to which a newline is added unless keys follow, or - for standard input as it is
    #[arg(allow_negative_numbers = true, required_unless_present_any = ["eof", "key"])]
    text: Option<OsString>,
    /// Keys to press after the text: enter, tab, esc, space, backspace, delete, insert, up, down, left,
    /// right, home, end, pageup, pagedown, f1 to f12, comma or a character, each also after ctrl-, alt- or shift-
    #[arg(long, short, value_name = "KEY,…", value_delimiter = ',')]
    key: Vec<Key>,
    /// Add no newline
    #[arg(long)]
    raw: bool,
    /// End the task's input afterwards
    #[arg(long)]
    eof: bool,
}

pub fn run(Args { mut task, text, key: keys, raw, eof }: Args) -> Result<()> {
    let mut bytes = Vec::new();
    match text {
        Some(text) if text == "-" && !raw => {
            io::stdin().take(LARGEST_INPUT + 1).read_to_end(&mut bytes)?;
        }
        Some(text) => {
            bytes.extend(text.into_vec().into_iter().chain((!raw && keys.is_empty()).then_some(b'\n')))
        }
        None => {}
    }
    if bytes.len() as u64 > LARGEST_INPUT {
        return Err(Error::usage("the input is larger than the limit of 8 MiB; send it in parts"));
    }
    let mut client = Client::from_env()?;
    if !keys.is_empty() {
        let view = client.call(Status(task))?;
        task = TaskRef::Id(view.id);
        let reader = reader_of(&client, &view, &keys)?;
        bytes.extend(keys.iter().flat_map(|key| key.sent_to(reader).into_bytes()));
    }
    client.call(SendInput { task, bytes: Bytes(bytes), close: eof })
}

fn reader_of(client: &Client, task: &TaskView, keys: &[Key]) -> Result<Reader> {
    if !task.tty {
        let Some(key) = keys.iter().find(|key| key.needs_terminal()) else { return Ok(Reader::Pipe) };
        return Err(Error::failed(format!(
            "{} does nothing without a terminal, and task {} has none; use bgctl stop or --eof, or run it with --tty",
            key.name, task.id
        )));
    }
    match client.open_log(task)?.filter(|_| keys.iter().any(Key::is_for_cursor)) {
        Some(log) if attach::has_application_keys(&log)? => Ok(Reader::Application),
        _ => Ok(Reader::Terminal),
    }
}
