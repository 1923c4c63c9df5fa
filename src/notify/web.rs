//! What the channels that post JSON share: their secrets, and the reading of an answer.

use std::io::Read;
use std::time::Duration;

use serde_json::Value;
use ureq::http::StatusCode;

use super::{Cause, Courier, Failure, Sent, Taken};
use crate::config::channels::Web;
use crate::config::secrets::{check_token, check_url};
use crate::error::Result;
use crate::http;

const LARGEST_ANSWER: u64 = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

pub struct Endpoint {
    pub url: String,
    pub token: Option<String>,
    agent: ureq::Agent,
}

pub struct Answer {
    pub status: StatusCode,
    /// Null unless the body is JSON.
    pub json: Value,
    /// Why not, in the service's words.
    pub explanation: String,
    retry_after: Option<Duration>,
}

impl Endpoint {
    pub fn open(courier: &Courier, web: &Web) -> Result<Self> {
        let url = web.url.reveal("the channel", &courier.paths, check_url)?;
        let token = web
            .token
            .as_ref()
            .map(|token| token.reveal("the channel", &courier.paths, check_token))
            .transpose()?;
        let agent = match courier.agent.get() {
            Some(agent) => agent,
            None => {
                let agent = http::agent(&courier.environment, &url, Some(courier.channel.timeout))?;
                courier.agent.get_or_init(|| agent)
            }
        };
        Ok(Self { url, token, agent: agent.clone() })
    }

    pub fn authorization(&self) -> Option<(&'static str, String)> {
        self.token.as_ref().map(|token| ("Authorization", format!("Bearer {token}")))
    }

    pub fn post(
        &self,
        url: &str,
        headers: impl IntoIterator<Item = (&'static str, String)>,
        json: &Value,
    ) -> Result<Answer, Failure> {
        let request = self.agent.post(url).content_type("application/json");
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request
            .send(json.to_string())
            .map_err(|error| Failure::passing(self.redact(&http::describe(&error))))?;
        // The status has decided, even if the rest breaks off.
        let mut body = Vec::new();
        let _ = response.body_mut().as_reader().take(LARGEST_ANSWER).read_to_end(&mut body);
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let explanation = ["description", "error", "message"].iter().find_map(|key| json[key].as_str());
        let explanation = explanation.unwrap_or(if body.trim_start().starts_with('<') { "" } else { &body });
        let in_header = http::retry_after(response.headers());
        let in_body = json["parameters"]["retry_after"].as_f64().or(json["retry_after"].as_f64());
        Ok(Answer {
            status: response.status(),
            explanation: self.redact(explanation),
            retry_after: in_body
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .or(in_header)
                .map(|wait| wait.min(LONGEST_WAIT)),
            json,
        })
    }

    fn redact(&self, text: &str) -> String {
        http::redact(text, &self.url, self.token.as_deref())
    }
}

impl Answer {
    /// Services give 400 for a wrong address too, so each has its own `blames_message`.
    pub fn verdict(self, blames_message: fn(&Self) -> bool) -> Sent {
        let (status, explanation) = (self.status, self.explanation.trim());
        let why = match status.as_u16() {
            200..300 => return Ok(Taken::saying(format!("HTTP {status}"))),
            300..400 => {
                format!("HTTP {status}: redirects are not followed; set the url to where this one leads")
            }
            _ if explanation.is_empty() => format!("HTTP {status}"),
            _ => format!("HTTP {status}: {explanation}"),
        };
        let cause = match status.as_u16() {
            // A proxy's login, a timeout, too early, too many.
            407 | 408 | 425 | 429 | 500.. => Cause::Passing,
            413 => Cause::Message,
            _ if blames_message(&self) => Cause::Message,
            _ => Cause::Channel,
        };
        Err(Failure { cause, retry_after: self.retry_after, ..Failure::passing(why) })
    }
}
