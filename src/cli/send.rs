//! `bgctl send`.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::TaskRef;
use crate::model::bytes::Bytes;
use crate::protocol::requests::SendInput;

const LARGEST_INPUT: u64 = 8 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl send 12 yes
  bgctl send 12 --raw $'\\x03'
  bgctl send 12 --eof - < input.txt")]
pub struct Args {
    task: TaskRef,
    /// The text, to which a newline is added, or - for standard input as it is
    #[arg(allow_negative_numbers = true, required_unless_present = "eof")]
    text: Option<OsString>,
    /// Add no newline
    #[arg(long)]
    raw: bool,
    /// End the task's input afterwards
    #[arg(long)]
    eof: bool,
}

pub fn run(Args { task, text, raw, eof }: Args) -> Result<()> {
    let mut bytes = Vec::new();
    match text {
        Some(text) if text == "-" && !raw => {
            io::stdin().take(LARGEST_INPUT + 1).read_to_end(&mut bytes)?;
        }
        Some(text) => bytes.extend(text.into_vec().into_iter().chain((!raw).then_some(b'\n'))),
        None => {}
    }
    if bytes.len() as u64 > LARGEST_INPUT {
        return Err(Error::usage("the input is larger than the limit of 8 MiB; send it in parts"));
    }
    Client::from_env()?.call(SendInput { task, bytes: Bytes(bytes), close: eof })
}
