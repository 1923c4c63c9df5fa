//! An OpenAI-compatible server as a runner.

use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::common::Instance;
use crate::text;

const STREAM: &str = "Content-Type: text/event-stream";
const JSON: &str = "Content-Type: application/json";

struct Model {
    server: Server,
    bgctl: Instance,
}

struct Seen {
    path: String,
    authorization: Option<String>,
    body: Value,
}

impl Model {
    fn new(path: &str, more_settings: &str) -> Self {
        let server = Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}{path}", server.server_addr());
        let settings =
            format!("[prompts]\nrunner = 'local'\n[runners.local]\nurl = '{url}'\n{more_settings}");
        Self { server, bgctl: Instance::with_settings(&settings) }
    }

    fn answer(&self, status: u16, header: &str, body: &str) -> Seen {
        let mut request =
            self.server.recv_timeout(Duration::from_secs(60)).unwrap().expect("no request came");
        let authorization = request.headers().iter().find(|header| header.field.equiv("Authorization"));
        let seen = Seen {
            path: request.url().into(),
            authorization: authorization.map(|header| header.value.to_string()),
            body: serde_json::from_reader(request.as_reader()).unwrap(),
        };
        let response = Response::from_data(body).with_header(header.parse::<Header>().unwrap());
        request.respond(response.with_status_code(status)).unwrap();
        seen
    }
}

fn chunk(content: &str, finish: Option<&str>) -> String {
    format!(
        "data: {}\r\n\r\n",
        json!({"choices": [{"delta": {"content": content}, "finish_reason": finish}]})
    )
}

fn whole(content: &str, finish: &str) -> String {
    json!({"choices": [{"message": {"content": content}, "finish_reason": finish}]}).to_string()
}

#[test]
fn it_gets_the_choice_and_its_stream_becomes_the_result() {
    let model = Model::new("/v1/", "model = 'small'\ntoken_file = 'key'");
    std::fs::write(model.bgctl.home.join("key"), "\u{feff}hush\r\n").unwrap();
    let task = model.bgctl.prompt(&["--effort", "high", "--context", "a project", "hello"]);
    let usage =
        json!({"model": "small-2", "usage": {"prompt_tokens": 7, "completion_tokens": 2, "cost": 0.5}});
    let stream = format!(
        ": ping\n\n{}{}data: {usage}\n\ndata: [DONE]\n\n",
        chunk("Grü", None),
        chunk("ße", Some("stop"))
    );
    let seen = model.answer(200, STREAM, &stream);

    assert_eq!((&*seen.path, seen.authorization.as_deref()), ("/v1/chat/completions", Some("Bearer hush")));
    assert_eq!(json!([seen.body["model"], seen.body["reasoning_effort"]]), json!(["small", "high"]));
    assert_eq!(
        seen.body["messages"],
        json!([{"role": "system", "content": "a project"}, {"role": "user", "content": "hello"}])
    );
    let status = model.bgctl.ended(&task);
    let facts = ["result", "model_used", "input_tokens", "output_tokens", "cost_usd"].map(|key| &status[key]);
    assert_eq!(json!(facts), json!(["Grüße", "small-2", 7, 2, 0.5]));
    assert_eq!(model.bgctl.log(&task), "Grüße\n");
}

#[test]
fn the_url_may_be_written_in_any_usual_way_and_no_key_is_sent_unasked() {
    for (written, path) in [
        ("", "/v1/chat/completions"),
        ("/api/chat/completions", "/api/chat/completions"),
        ("/openai?api-version=1", "/openai/chat/completions?api-version=1"),
    ] {
        let model = Model::new(written, "");
        let task = model.bgctl.prompt(&["--env", "OPENAI_API_KEY=hush", "hello"]);
        let seen = model.answer(200, JSON, &whole("Hi", "stop"));
        assert_eq!((&*seen.path, seen.authorization, seen.body.get("reasoning_effort")), (path, None, None));
        assert_eq!(model.bgctl.ended(&task)["result"], "Hi");
    }
}

#[test]
fn an_error_or_half_an_answer_is_a_failure_that_shows_no_token() {
    let model = Model::new("/v1", "token_env = 'KEY'");
    let no_credit = r#"{"error":{"message":"No more","code":"insufficient_quota"}}"#;
    for (status, header, body, reason) in [
        (401, JSON, r#"{"error":{"message":"Bad key hush"}}"#, "HTTP 401 Unauthorized: Bad key …"),
        (429, JSON, no_credit, "No more"),
        (302, "Location: /elsewhere", "", "HTTP 302"),
        (200, JSON, r#"{"error":"overloaded"}"#, "overloaded"),
        (200, JSON, "<html>", "not a chat completion"),
        (200, JSON, "{}", "no answer"),
        (200, JSON, &whole("", "length"), "no answer"),
        (200, STREAM, &chunk("Half", None), "broke off"),
        (200, STREAM, &(chunk("Half", None) + r#"data: {"error":{"message":"crashed"}}"#), "crashed"),
    ] {
        let task = model.bgctl.prompt(&["--env", "KEY=hush", "hello"]);
        model.answer(status, header, body);
        let status = model.bgctl.ended(&task);
        assert!(status["state"] == "failed" && text(&status["detail"]).contains(reason), "{status}");
        assert!(!format!("{status}{}", model.bgctl.log(&task)).contains("hush"));
    }
    assert!(text(&model.bgctl.ask(&["hello"])["detail"]).contains("token_env"));
}

#[test]
fn an_answer_that_was_cut_off_says_so() {
    let model = Model::new("/v1", "");
    let task = model.bgctl.prompt(&["hello"]);
    model.answer(200, JSON, &whole("Once upon", "length"));
    let status = model.bgctl.ended(&task);
    assert!(status["result"] == "Once upon" && text(&status["detail"]).contains("cut off"), "{status}");
}

#[test]
fn too_many_requests_pauses_for_as_long_as_the_server_says() {
    let model = Model::new("/v1", "");
    let task = model.bgctl.prompt(&["hello"]);
    let first = model.answer(429, "Retry-After: 1", "");
    let second = model.answer(429, "Retry-After: Thu, 01 Jan 2099 00:00:00 GMT", "");
    model.bgctl.await_output(&task, "resumes in 32d");
    model.bgctl.await_state(&task, "paused");
    model.bgctl.ok(&["resume", &task]);
    model.answer(200, JSON, &whole("Hi", "stop"));
    assert_eq!(first.body, second.body);
    assert_eq!(model.bgctl.ended(&task)["result"], "Hi");
}
