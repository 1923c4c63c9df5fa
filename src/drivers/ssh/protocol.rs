//! What travels between a driver and `bgctl remote`.
//!
//! `bgctl remote` first prints its banner. Then each way carries frames: a call's number, a length
//! and that many bytes. A call is JSON, and an empty one withdraws the call of that number. An
//! answer is a line of JSON followed by raw output.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::claim::Usage;
use crate::model::report::Answer;
use crate::model::spec::{Job, Options};
use crate::model::task::Outcome;
use crate::protocol::to_line;
use crate::protocol::wire::LARGEST_REQUEST;

/// Raise it when either side would misread, or silently ignore, what the other sends.
pub const PROTOCOL: u32 = 1;
const BANNER: &str = "bgctl-remote";
pub const HEADER: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// [`Reply::Hello`], once the daemon there runs.
    Hello,
    /// [`Reply::Hello`], at once.
    Ping,
    /// [`Reply::Started`] or [`Reply::Rejected`]. A repeat finds the first one's task.
    Start { sent: Sent, job: Job, options: Box<Options>, env: Vec<(Bytes, Bytes)> },
    /// [`Reply::Started`] or [`Reply::Gone`]
    Find { sent: Sent },
    /// [`Reply::News`], once there is output past `offset`, an end, or another `waiting_for`.
    Follow { sent: Sent, task: TaskId, offset: u64, waiting_for: Option<String> },
    /// [`Reply::Stopped`], once its processes are gone.
    Stop { sent: Sent, task: TaskId, grace: Duration },
}

/// One submission.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub key: String,
    /// Where it went, since one name may lead to any of several login nodes.
    pub machine: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Hello {
        machine: String,
    },
    Started {
        task: TaskId,
        notice: Option<String>,
        waiting_for: Option<String>,
    },
    Rejected(String),
    News(Box<News>),
    Stopped,
    /// The machine that it was sent to has no such task.
    Gone,
    /// The call failed on the other host.
    Trouble(String),
    /// From the relay. `is_refusal` if a new connection failed, with the caller's own credentials.
    Unreachable {
        cause: String,
        is_refusal: bool,
    },
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct News {
    /// Where the output that follows starts: past the offset asked for, if some was dropped.
    pub start: u64,
    pub waiting_for: Option<String>,
    /// Only together with the last of the output.
    pub outcome: Option<Outcome>,
    pub usage: Option<Usage>,
    pub answer: Answer,
}

/// What a driver tells the relay before each call, in case it has to connect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub host: String,
    pub env: Vec<(Bytes, Bytes)>,
    /// Somebody has just asked for this, so it does not wait out the pause between tries.
    pub is_urgent: bool,
}

/// On a line of its own, whatever the login's start-up files have printed.
pub fn banner() -> String {
    format!("\n{BANNER} {PROTOCOL} {}\n", crate::VERSION)
}

/// The protocol and the version that a banner names.
pub fn parse_banner(line: &[u8]) -> Option<(u32, &str)> {
    let (protocol, version) = str::from_utf8(line).ok()?.strip_prefix(BANNER)?.trim().split_once(' ')?;
    Some((protocol.parse().ok()?, version))
}

pub fn frame(number: u64, body: &[u8]) -> Vec<u8> {
    [&number.to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), body].concat()
}

/// A frame's number and length.
pub fn parse_header(header: [u8; HEADER]) -> std::io::Result<(u64, usize)> {
    let [number @ .., a, b, c, d] = header;
    match u32::from_be_bytes([a, b, c, d]) as usize {
        length @ ..=LARGEST_REQUEST => Ok((u64::from_be_bytes(number), length)),
        _ => Err(std::io::Error::other("something other than bgctl writes to the connection")),
    }
}

pub fn answer(reply: &Reply, output: &[u8]) -> Vec<u8> {
    [&to_line(&(reply, output.len())), output].concat()
}

/// `None` if it was cut short.
pub fn parse_answer(answer: &[u8]) -> Option<(Reply, &[u8])> {
    let (line, output) = answer.split_at(memchr::memchr(b'\n', answer)? + 1);
    let (reply, length): (Reply, usize) = serde_json::from_slice(line).ok()?;
    (output.len() == length).then_some((reply, output))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_banner_names_this_protocol() {
        assert_eq!(parse_banner(&banner().as_bytes()[1..]), Some((PROTOCOL, crate::VERSION)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_answer_arrives_whole_or_not_at_all(cause: String, output: Vec<u8>, cut: prop::sample::Index) {
            let reply = Reply::Trouble(cause);
            let whole = answer(&reply, &output);
            prop_assert_eq!(parse_answer(&whole), Some((reply, &output[..])));
            prop_assert_eq!(parse_answer(&whole[..cut.index(whole.len())]), None);
        }

        #[test]
        fn a_header_describes_its_frame(number: u64, body: Vec<u8>) {
            let header = frame(number, &body)[..HEADER].try_into().unwrap();
            prop_assert_eq!(parse_header(header).unwrap(), (number, body.len()));
        }

        #[test]
        fn noise_is_neither_a_banner_nor_an_answer(noise: Vec<u8>, header: [u8; HEADER]) {
            prop_assert_eq!(parse_banner(&noise), None);
            prop_assert_eq!(parse_answer(&noise), None);
            prop_assert!(parse_header(header).ok().is_none_or(|(_, length)| length <= LARGEST_REQUEST));
        }
    }
}
