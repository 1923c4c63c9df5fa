//! What the three programs say to each other, over sockets and through files.

pub mod claim;
pub mod keeper;
pub mod lines;
pub mod log;
pub mod report;
pub mod requests;
pub mod wire;
pub mod zygote;

use serde::Serialize;

/// The daemon's socket, in the state folder.
pub const SOCKET: &str = "socket";

pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    line
}
