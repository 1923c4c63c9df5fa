//! An agent's headless mode: its command line, and what its JSON lines mean.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::text;

pub const LONGEST_STEP: usize = 200;
pub const OPENAI_EFFORTS: Efforts =
    Efforts::OneOf(&["none", "minimal", "low", "medium", "high", "xhigh", "max"]);

pub struct Dialect {
    pub efforts: Efforts,
    /// A variable that would win over the effort on the command line.
    pub effort_variable: Option<&'static str>,
    /// Comes before the arguments of the settings.
    pub headless: &'static [&'static str],
    /// Comes after them and the model.
    pub last_arguments: fn(effort: Option<&str>, resumed: Option<&str>) -> Vec<String>,
    /// One JSON line of its stdout.
    pub read: fn(&Value) -> Vec<Event>,
    /// Any other line, if it means more than its words.
    pub overhear: fn(&str) -> Option<Vec<Event>>,
}

/// The efforts that a runner takes.
#[derive(Clone, Copy)]
pub enum Efforts {
    None,
    OneOf(&'static [&'static str]),
    /// Only the runner can tell.
    Any,
    /// Found out just before the run. The error reads on from the runner's name.
    PerModel(fn(Query, model: Option<&str>, effort: &str) -> Result<(), String>),
}

/// Runs the agent with these arguments, and returns what it printed.
pub type Query<'a> = &'a dyn Fn(&[&str]) -> String;

pub enum Event {
    Conversation(String),
    Model(String),
    Effort(String),
    /// A whole message. The last one is the result, unless a tool call follows it.
    Message(String),
    /// More of a message.
    Fragment(String),
    Call {
        id: String,
        summary: String,
    },
    Output(String),
    /// The call with this id was not allowed.
    Denied(String),
    Note(String),
    /// Used since the last such event.
    Tokens(u64, u64),
    Cost(f64),
    /// Used by the whole conversation, before any pause too.
    TotalTokens(u64, u64),
    TotalCost(f64),
    /// It has met a usage limit, which resets then.
    Reset(Timestamp),
    /// The turn ended well. Of this and `Failed`, the later counts, since agents retry.
    Done,
    /// `Done`, but at the model's token limit.
    CutOff,
    /// `Done` if it has answered, and otherwise `Failed` with these words.
    Stopped(&'static str),
    Failed(String),
    /// It has failed, whatever it says after this.
    Aborted(String),
    /// It has failed, and would sleep or retry for ever.
    Stuck(String),
}

impl Event {
    pub fn call(id: &Value, name: &str, input: &Value) -> Self {
        let telling = ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
        let main = input.as_str().or_else(|| telling.iter().find_map(|key| input[key].as_str()));
        let summary = format!("{name}: {}", main.map_or_else(|| input.to_string(), String::from));
        Self::Call { id: string(id), summary: text::squeezed(&summary, LONGEST_STEP) }
    }
}

/// Those of the options that have a value, each followed by it.
pub fn options(options: &[(&str, Option<&str>)]) -> Vec<String> {
    options.iter().filter_map(|&(name, value)| Some([name.into(), value?.into()])).flatten().collect()
}

pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The words of a message, which is a string or a list of blocks.
pub fn words(content: &Value) -> String {
    let blocks = list(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

/// The sum of those of the counts that are there.
pub fn sum<'a>(counts: impl IntoIterator<Item = &'a Value>) -> u64 {
    counts.into_iter().filter_map(Value::as_u64).fold(0, u64::saturating_add)
}
