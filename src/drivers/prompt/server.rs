//! An OpenAI-compatible server as a runner: one chat completion, streamed into the log.

use std::env;
use std::io::{BufRead, BufReader, Read};

use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{Response, Uri};

use super::choice::Choice;
use super::{End, limit, log, readable};
use crate::client::caller;
use crate::config::paths::Paths;
use crate::config::runners::Token;
use crate::config::secrets::check_token;
use crate::drivers::driver::Drive;
use crate::error::{Error, Result};
use crate::http;
use crate::model::outcome::Outcome;
use crate::model::report::Answer;
use crate::model::spec::Prompt;
use crate::model::text;

/// A stream spends some hundred bytes on each token.
const LARGEST_BODY: u64 = 256 << 20;
const LARGEST_ERROR: u64 = 64 << 10;

pub fn ask(
    url: &str,
    token: Option<&Token>,
    choice: &Choice,
    prompt: &Prompt,
    drive: &mut Drive,
) -> Result<End> {
    let token = token.map(|token| secret(token, &drive.brief.paths)).transpose()?;
    let url = endpoint(url);
    let mut request = http::agent(&caller::environment(), &url, None)?.post(&url);
    if let Some(token) = &token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let sent = request.content_type("application/json").send(body(choice, prompt).to_string());
    let reset = sent
        .as_ref()
        .ok()
        .and_then(|response| Timestamp::now().checked_add(http::retry_after(response.headers())?).ok());
    let mut reply = Reply::default();
    let fault = match sent {
        Err(error) => Some(format!("cannot reach {}: {}", host(&url), http::describe(&error))),
        Ok(response) => reply.read(response, &mut drive.report.answer).err(),
    };
    if !reply.text.is_empty() && !reply.text.ends_with('\n') {
        log("\n");
    }
    let Some(fault) = fault else {
        drive.report.answer.result = Some(reply.text.trim().into());
        drive.report.is_cut_off = reply.finish.as_deref() == Some("length");
        return Ok(End::Over(Outcome::exited(0)));
    };
    let fault = http::redact(&fault, &url, token.as_deref());
    let reason = text::squeezed(&readable(&fault), super::LONGEST_REASON);
    log(&format!("bgctl: {reason}\n"));
    let reset = reset.or_else(|| limit::reset(&fault, &ZonedDateTime::now()));
    let end = limit::of(&fault, reset.is_some()).and_then(|kind| End::of_limit(kind, reason.clone(), reset));
    Ok(end.unwrap_or_else(|| End::Over(Outcome::exited(1).because(reason))))
}

fn secret(token: &Token, paths: &Paths) -> Result<String> {
    let name = match token {
        Token::Secret(secret) => return secret.reveal("the runner", paths, check_token),
        Token::Variable(name) => name,
    };
    // Not named, since it may be the token itself, put in the wrong place.
    let text = env::var(name)
        .map_err(|_| Error::failed("the variable that token_env names is not set for this task"))?;
    check_token(text.trim())
        .map_err(|fault| Error::failed(format!("the runner {fault} in the variable that token_env names")))?;
    Ok(text.trim().into())
}

/// People give the host alone, the API's base, or the whole address.
fn endpoint(url: &str) -> String {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let base = base.trim_end_matches('/').trim_end_matches("/chat/completions");
    let version = if url.parse::<Uri>().is_ok_and(|url| url.path() == "/") { "/v1" } else { "" };
    format!("{base}{version}/chat/completions{query}")
}

/// The rest of an address may hold a token.
fn host(url: &str) -> String {
    let url: Uri = url.parse().unwrap_or_default();
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default().into()
}

fn body(choice: &Choice, prompt: &Prompt) -> Value {
    let context = prompt.context.iter().map(|context| json!({"role": "system", "content": context}));
    let messages: Vec<_> = context.chain([json!({"role": "user", "content": prompt.text})]).collect();
    let mut body = json!({"messages": messages, "stream": true, "stream_options": {"include_usage": true}});
    for (key, value) in [("model", &choice.model), ("reasoning_effort", &choice.effort)] {
        if let Some(value) = value {
            body[key] = json!(value);
        }
    }
    body
}

#[derive(Default)]
struct Reply {
    text: String,
    finish: Option<String>,
}

impl Reply {
    fn read(&mut self, response: Response<Body>, answer: &mut Answer) -> Result<(), String> {
        let (status, body) = (response.status(), response.into_body());
        let is_stream = body.mime_type() == Some("text/event-stream");
        let mut body = BufReader::new(body.into_reader().take(LARGEST_BODY));
        if !status.is_success() {
            let mut error = Vec::new();
            let _ = body.take(LARGEST_ERROR).read_to_end(&mut error);
            return Err(format!("HTTP {status}: {}", String::from_utf8_lossy(&error)));
        }
        let stranger = |_| "the server's answer is not a chat completion; check the runner's url".to_owned();
        if is_stream {
            for line in body.lines() {
                let line = line.map_err(|error| format!("the server's answer broke off: {error}"))?;
                match line.strip_prefix("data:").map(str::trim) {
                    None | Some("") => {}
                    Some("[DONE]") => return self.check(true),
                    Some(data) => {
                        self.add(&serde_json::from_str(data).map_err(stranger)?, "delta", answer)?
                    }
                }
            }
            return self.check(self.finish.is_some());
        }
        self.add(&serde_json::from_reader(&mut body).map_err(stranger)?, "message", answer)?;
        self.check(true)
    }

    fn add(&mut self, piece: &Value, key: &str, answer: &mut Answer) -> Result<(), String> {
        if !piece["error"].is_null() {
            return Err(piece.to_string());
        }
        let (choice, usage) = (&piece["choices"][0], &piece["usage"]);
        let words = words(&choice[key]["content"]) + &words(&choice[key]["refusal"]);
        log(&text::plain(words.as_bytes()));
        self.text.push_str(&words);
        let filled = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        self.finish = filled(&choice["finish_reason"]).or(self.finish.take());
        answer.model_used = filled(&piece["model"]).or(answer.model_used.take());
        answer.input_tokens = usage["prompt_tokens"].as_u64().or(answer.input_tokens);
        answer.output_tokens = usage["completion_tokens"].as_u64().or(answer.output_tokens);
        answer.cost_usd = usage["cost"].as_f64().or(answer.cost_usd);
        Ok(())
    }

    fn check(&self, is_whole: bool) -> Result<(), String> {
        match self.finish.as_deref() {
            _ if !is_whole => Err("the server's answer broke off".into()),
            Some(finish @ ("content_filter" | "error")) => {
                Err(format!("the server ended its answer: {finish}"))
            }
            Some("stop") => Ok(()),
            _ if self.text.trim().is_empty() => Err("the server gave no answer".into()),
            _ => Ok(()),
        }
    }
}

/// Content is a string or a list of parts, of which some are reasoning.
fn words(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(words).collect(),
        Value::Object(_) => match content["type"].as_str() {
            None | Some("text" | "output_text") => words(&content["text"]),
            Some("refusal") => words(&content["refusal"]),
            Some(_) => String::new(),
        },
        _ => String::new(),
    }
}
