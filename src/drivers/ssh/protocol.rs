//! What travels between a driver and `bgctl remote`.
//!
//! `bgctl remote` first prints its banner. Then each way carries frames: a call's number, a length
//! and that many bytes. A call is JSON, and an empty one withdraws the call of that number. An
//! answer is a line of JSON followed by raw output.

use std::future::ready;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio_util::bytes::Buf;
use tokio_util::codec::LengthDelimitedCodec;

use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::claim::Usage;
use crate::model::options::Options;
use crate::model::outcome::Outcome;
use crate::model::report::Answer;
use crate::model::spec::Job;
use crate::model::task::Life;
use crate::protocol::requests::AddTablePage;
use crate::protocol::to_line;
use crate::protocol::wire::LARGEST_REQUEST;

/// Raise it when either side would misread, or silently ignore, what the other sends.
pub const PROTOCOL: u32 = 1;
const BANNER: &str = "bgctl-remote";
const HEADER: usize = 12;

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
    /// As `Hello`. A bgctl that has no sweeps cannot read it, and so refuses before anything is sent.
    HelloForSweep,
    /// [`Reply::Stored`]
    TablePage { sent: Sent, page: AddTablePage },
    /// [`Reply::Changes`], once there are some.
    FollowSweep { sent: Sent, task: TaskId, known: Known },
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
    Changes(Box<Changes>),
    Stored,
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
    /// How many processes it has left behind, once it has ended.
    #[serde(default)]
    pub leftovers: usize,
    pub usage: Option<Usage>,
    pub answer: Answer,
}

/// What the driver has of a sweep. Members go by their positions, since the two sides give them different ids.
#[derive(Debug, Serialize, Deserialize)]
pub struct Known {
    /// How many members it has looked at.
    pub loaded: u32,
    /// Those of them whose end it lacks.
    pub open: Vec<KnownMember>,
    pub waiting_for: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KnownMember {
    pub position: u32,
    /// Of its life.
    pub digest: u64,
    /// Its log's end.
    pub offset: u64,
}

/// How things differ from what is [`Known`]. The members' output follows it, in their order.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// From before its members were looked at.
    pub sweep: News,
    /// How many members have had their turn.
    pub reached: u32,
    pub members: Vec<MemberChange>,
    /// Some member has ended, whose output did not fit.
    pub is_behind: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberChange {
    pub position: u32,
    /// An end comes only with the last of the output.
    pub life: Option<Life>,
    pub start: u64,
    pub length: usize,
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

/// Each frame's number and body. It ends with the input, or at what cannot be a frame.
pub fn frames(input: impl AsyncRead) -> impl Stream<Item = (u64, Vec<u8>)> {
    let whole_frames = LengthDelimitedCodec::builder()
        .length_field_offset(size_of::<u64>())
        .length_adjustment(HEADER as isize)
        .num_skip(0)
        .max_frame_length(LARGEST_REQUEST)
        .new_read(input);
    whole_frames
        .filter_map(|frame| ready(frame.ok().map(|frame| ((&frame[..]).get_u64(), frame[HEADER..].to_vec()))))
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
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_banner_names_this_protocol() {
        assert_eq!(parse_banner(&banner().as_bytes()[1..]), Some((PROTOCOL, crate::VERSION)));
    }

    fn read(bytes: &[u8]) -> Vec<(u64, Vec<u8>)> {
        frames(bytes).collect().now_or_never().unwrap()
    }

    #[test]
    fn frames_end_at_what_is_no_frame() {
        let first = b"\0\0\0\0\0\0\0\x07\0\0\0\x02hi";
        assert_eq!(frame(7, b"hi"), first);
        assert_eq!(read(&[first, &b"Welcome to big!\n"[..], first].concat()), [(7, b"hi".into())]);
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
        fn frames_are_read_as_they_were_written(sent: Vec<(u64, Vec<u8>)>) {
            let bytes: Vec<u8> = sent.iter().flat_map(|(number, body)| frame(*number, body)).collect();
            prop_assert_eq!(read(&bytes), sent);
        }

        #[test]
        fn noise_is_neither_a_banner_nor_an_answer(noise: Vec<u8>) {
            prop_assert_eq!(parse_banner(&noise), None);
            prop_assert_eq!(parse_answer(&noise), None);
        }
    }
}
