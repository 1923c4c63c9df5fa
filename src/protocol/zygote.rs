//! What the daemon says to a zygote, one thing for each connection: a keeper's name with that keeper's
//! link, which is answered with its pid; a dismissal; or nothing, to see that it is there.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, recvmsg, sendmsg, socket_with,
};
use twox_hash::XxHash3_64;

use super::claim;
use crate::model::location::ZygoteId;
use crate::sys::files::unless_missing;

pub const PREFIX: &str = "zygote-";
const DISMISSAL: &[u8] = b"leave";
const PATIENCE: Duration = Duration::from_secs(20);

pub enum Call {
    Launch { keeper: String, link: OwnedFd },
    Leave,
    Nothing,
}

impl ZygoteId {
    /// Each repeat of a request means the same zygote.
    pub fn of_request(key: &str) -> Self {
        // JSON readers and SQLite keep 63 bits.
        Self(XxHash3_64::oneshot(key.as_bytes()) >> 1)
    }
}

impl fmt::Display for ZygoteId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{PREFIX}{}", self.0)
    }
}

/// Of its socket, from the state folder.
pub fn path(name: impl fmt::Display) -> PathBuf {
    format!("{}/{name}", claim::FOLDER).into()
}

pub fn all() -> io::Result<Vec<ZygoteId>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(claim::FOLDER)? {
        ids.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix(PREFIX)?.parse().ok().map(ZygoteId)),
        );
    }
    Ok(ids)
}

/// `None` if it has gone. It never blocks.
pub fn connect(id: ZygoteId) -> io::Result<Option<UnixStream>> {
    let socket = socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    match rustix::net::connect(&socket, &SocketAddrUnix::new(path(id))?) {
        Ok(()) => Ok(Some(socket.into())),
        Err(Errno::NOENT | Errno::CONNREFUSED) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// It may block. Returns the keeper's pid.
pub fn launch(id: ZygoteId, keeper: &str, link: UnixStream) -> io::Result<u32> {
    let mut socket = connect(id)?.ok_or(io::ErrorKind::NotFound)?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let (descriptors, mut space) =
        ([link.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(&socket, &[IoSlice::new(keeper.as_bytes())], &mut rights, SendFlags::NOSIGNAL)?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer)?;
    answer
        .parse()
        .map_err(|_| io::Error::other(if answer.is_empty() { "it has ended".into() } else { answer }))
}

pub fn dismiss(id: ZygoteId) -> io::Result<()> {
    if let Some(mut socket) = connect(id)? {
        socket.write_all(DISMISSAL)?;
    }
    unless_missing(fs::remove_file(path(id))).map(drop)
}

/// The zygote's side.
pub fn receive(socket: &UnixStream) -> io::Result<Call> {
    let (mut text, mut space) = ([0; 256], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let length =
        recvmsg(socket, &mut [IoSliceMut::new(&mut text)], &mut rights, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let link = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok(match (link, &text[..length]) {
        (Some(link), name) => Call::Launch { keeper: String::from_utf8_lossy(name).into_owned(), link },
        (None, DISMISSAL) => Call::Leave,
        (None, _) => Call::Nothing,
    })
}
