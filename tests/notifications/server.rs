//! A loopback server that stands for every web service, keeps their limits, and fails on request.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use crate::common::until;

pub const TOKEN: &str = "123456:secret-of-the-test-bot";

#[derive(Clone)]
pub enum Fault {
    /// A status, more header lines, and a body.
    Answer(u16, &'static str, String),
    Hang,
    HangUp,
}

impl Fault {
    pub fn status(status: u16) -> Self {
        Self::Answer(status, "", String::new())
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::Answer(status, "", body.to_string())
    }
}

#[derive(Clone, Debug)]
pub struct Post {
    /// A chat's id, or else the first word of the path.
    pub recipient: String,
    pub target: String,
    /// Names in lower case.
    pub headers: HashMap<String, String>,
    pub json: Value,
    pub time: Instant,
    is_taken: bool,
}

#[derive(Default)]
struct State {
    posts: Vec<Post>,
    next_faults: HashMap<String, VecDeque<Fault>>,
    lasting_faults: HashMap<String, Fault>,
    forbidden_word: Option<&'static str>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, state) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || serve(socket, &state));
            }
        });
        Self { url, state }
    }

    pub fn fail_next(&self, recipient: &str, faults: impl IntoIterator<Item = Fault>) {
        self.state.lock().unwrap().next_faults.entry(recipient.into()).or_default().extend(faults);
    }

    pub fn fail(&self, recipient: &str, fault: Fault) {
        self.state.lock().unwrap().lasting_faults.insert(recipient.into(), fault);
    }

    /// As a firewall would.
    pub fn forbid(&self, word: &'static str) {
        self.state.lock().unwrap().forbidden_word = Some(word);
    }

    pub fn mend(&self, recipient: &str) {
        self.state.lock().unwrap().lasting_faults.remove(recipient);
    }

    pub fn tries(&self, recipient: &str) -> Vec<Post> {
        self.state.lock().unwrap().posts.iter().filter(|post| post.recipient == recipient).cloned().collect()
    }

    pub fn taken(&self, recipient: &str) -> Vec<Post> {
        self.tries(recipient).into_iter().filter(|post| post.is_taken).collect()
    }

    pub fn await_taken(&self, recipient: &str, count: usize) -> Vec<Post> {
        until(&format!("{recipient} has {count} messages"), || {
            Some(self.taken(recipient)).filter(|posts| posts.len() >= count)
        })
    }

    pub fn drain(&self) -> Vec<Post> {
        std::mem::take(&mut self.state.lock().unwrap().posts)
    }
}

impl Post {
    pub fn text(&self) -> &str {
        ["text", "content", "message", "body"]
            .iter()
            .find_map(|key| self.json[key].as_str())
            .unwrap_or_default()
    }

    pub fn last_line(&self) -> &str {
        self.text().lines().last().unwrap()
    }

    /// The size of the push message that ntfy makes of it, beyond 4,000 of which it cuts the text.
    fn push_bytes(&self) -> usize {
        let (topic, title, text) = (&self.json["topic"], &self.json["title"], self.text());
        let data = json!({"id": "123456789012", "time": "1800000000", "event": "message", "topic": topic,
            "priority": "0", "tags": "", "click": "", "icon": "", "title": title, "message": text,
            "content_type": "", "encoding": ""});
        let preview = String::from_utf8_lossy(&text.as_bytes()[..text.len().min(100)]);
        let mut payload = data.clone();
        payload["aps"] = json!({"alert": {"title": title, "body": preview}, "mutable-content": 1});
        let push = json!({"topic": topic, "data": data, "apns": {"payload": payload}});
        push.to_string().replace(['<', '>', '&'], r"\u003c").len()
    }

    fn is_within_limits(&self) -> bool {
        let units = self.text().encode_utf16().count();
        let fits = match &*self.recipient {
            "slack" => units <= 4000,
            "discord" => units <= 2000,
            "ntfy" => self.push_bytes() <= 4000 && self.target == "/ntfy/",
            _ if self.json["chat_id"].is_null() => return true,
            _ => units <= 4096 && self.target == format!("/bot{TOKEN}/sendMessage"),
        };
        fits && !self.text().trim().is_empty()
    }
}

fn serve(socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(&socket);
    while let Some(mut post) = read_post(&mut reader)? {
        let mut state = state.lock().unwrap();
        let next = state.next_faults.get_mut(&post.recipient).and_then(VecDeque::pop_front);
        let fault = next.or_else(|| state.lasting_faults.get(&post.recipient).cloned());
        let is_forbidden = state.forbidden_word.is_some_and(|word| post.text().contains(word));
        let fault = fault.or(is_forbidden.then(|| Fault::status(403)));
        let fault =
            fault.or((!post.is_taken).then(|| Fault::json(400, json!({"description": "beyond the limits"}))));
        post.is_taken = fault.is_none();
        state.posts.push(post);
        drop(state);
        match fault.unwrap_or(Fault::json(200, json!({"ok": true}))) {
            Fault::Answer(status, headers, body) => {
                let answer =
                    format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
                (&socket).write_all(answer.as_bytes())?;
            }
            Fault::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Fault::HangUp => break,
        }
    }
    Ok(())
}

fn read_post(reader: &mut impl BufRead) -> io::Result<Option<Post>> {
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(None) };
    let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = Vec::new();
    reader.take(headers["content-length"].parse().unwrap()).read_to_end(&mut body)?;
    let json: Value = serde_json::from_slice(&body)?;
    let recipient = match &json["chat_id"] {
        Value::Null => target.split(['/', '?']).nth(1).unwrap().into(),
        chat => chat.to_string(),
    };
    let post =
        Post { recipient, target: target.into(), headers, json, time: Instant::now(), is_taken: false };
    Ok(Some(Post { is_taken: post.is_within_limits(), ..post }))
}
