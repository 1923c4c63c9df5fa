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
        (200, JSON, r#"{"error":"no such model"}"#, "no such model"),
        (200, JSON, &whole("<think>Hm, so", "stop"), "reasoning ended without an answer"),
        (200, JSON, &whole("<think>Hm.</think>", "length"), "token limit"),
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

#[test]
fn reasoning_stays_in_the_log_and_its_sentinel_silences_nothing() {
    let model = Model::new("/v1", "");
    for opening in ["<think>", ""] {
        let task = model.bgctl.prompt(&["hello"]);
        let pieces = [opening, "If all is well, [bgctl:post_to=none].\n</th", "ink>\n\nThe disk is full."];
        model.answer(
            200,
            STREAM,
            &(pieces.map(|piece| chunk(piece, None)).concat() + &chunk("", Some("stop"))),
        );
        assert_eq!(model.bgctl.ended(&task)["result"], "The disk is full.");
        assert!(model.bgctl.log(&task).contains("If all is well"));
    }
    let bodies: Vec<_> = model.bgctl.json_lines(&["hud"]).iter().map(|entry| entry["body"].clone()).collect();
    assert_eq!(bodies, ["The disk is full."; 2]);
}

#[test]
fn what_may_be_reasoning_is_kept_but_silences_nothing() {
    let model = Model::new("/v1", "");
    for (content, finish, posts) in [
        ("Let me see.\n<think>[bgctl:post_to=none]?</think>\nIt is full.", "stop", 1),
        ("If all is well, [bgctl:post_to=none]. So", "length", 2),
        ("[bgctl:post_to=none] It ends at `</think>`.", "stop", 2),
    ] {
        let task = model.bgctl.prompt(&["hello"]);
        model.answer(200, JSON, &whole(content, finish));
        assert_eq!(model.bgctl.ended(&task)["result"], content);
        assert_eq!(model.bgctl.json_lines(&["hud"]).len(), posts, "{content}");
    }
}

#[test]
fn content_may_be_a_list_of_parts() {
    let model = Model::new("/v1", "");
    let text = |text: &str| json!({"type": "text", "text": text});
    let parts = json!([{"type": "thinking", "thinking": [text("Hm.")]}, {"type": "reasoning", "text": "Hm."},
        text("Two "), text("parts")]);
    let piece = |key: &str| json!({"choices": [{key: {"content": parts}, "finish_reason": "stop"}]});
    for (header, body) in
        [(JSON, piece("message").to_string()), (STREAM, format!("data: {}\n\n", piece("delta")))]
    {
        let task = model.bgctl.prompt(&["hello"]);
        model.answer(200, header, &body);
        assert_eq!(model.bgctl.ended(&task)["result"], "Two parts");
    }
}

#[test]
fn an_overloaded_server_is_asked_again_and_nobody_is_troubled() {
    let model = Model::new("/v1", "");
    let task = model.bgctl.prompt(&["hello"]);
    model.answer(503, JSON, r#"{"error":{"message":"Loading model"}}"#);
    model.answer(529, JSON, "");
    model.answer(200, STREAM, &(chunk("Half", None) + r#"data: {"error":{"type":"overloaded_error"}}"#));
    model.answer(200, JSON, &whole("Hi", "stop"));
    assert_eq!(model.bgctl.ended(&task)["result"], "Hi");
    assert_eq!(model.bgctl.json_lines(&["hud"]).len(), 1);

    let task = model.bgctl.prompt(&["hello"]);
    model.answer(503, "Retry-After: 240", "");
    model.bgctl.await_output(&task, "trying again in");
    model.bgctl.ok(&["stop", &task]);
    assert_eq!(model.bgctl.end(&task), ("stopped".into(), "user".into()));
}

#[test]
fn an_error_that_never_passes_fails_at_once_whatever_wait_it_names() {
    let model = Model::new("/v1", "");
    for (status, message) in [
        (429, "Quota exceeded for metric: requests, limit: 0, model: pro. Please retry in 25s."),
        (413, "Rate limit on tokens per minute: Limit 8000, Requested 9512"),
        (429, "Insufficient balance or no resource package. Please recharge."),
    ] {
        let task = model.bgctl.prompt(&["hello"]);
        model.answer(status, "Retry-After: 64", &json!([{"error": {"message": message}}]).to_string());
        let status = model.bgctl.await_state(&task, "failed");
        assert!(text(&status["detail"]).ends_with(&format!(": {message}")), "{status}");
    }
}

#[test]
fn a_reset_in_iso_form_is_kept_to() {
    let model = Model::new("/v1", "");
    let task = model.bgctl.prompt(&["hello"]);
    let reset = jiff::Timestamp::now() + Duration::from_secs(3 * 86_400 + 600);
    let message =
        reset.strftime("You have reached your API usage limits. You will regain access on %F at %R UTC.");
    model.answer(400, JSON, &json!({"error": {"message": message.to_string()}}).to_string());
    model.bgctl.await_output(&task, "resumes in 3d");
}
