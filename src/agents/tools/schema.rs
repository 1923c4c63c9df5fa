//! What the two tools are said to be, and holding a call's arguments to that.

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::model::text;

/// Added by bgctl's own hooks and adapters to a call whose reply the conversation's model does not see.
pub const ASIDE: &str = "bgctlAside";

pub struct Tool {
    pub name: &'static str,
    description: &'static str,
    runs_commands: bool,
    arguments: &'static [Argument],
}

struct Argument(&'static str, Shape, &'static str);

#[derive(Clone, Copy)]
enum Shape {
    Text,
    /// Text that may be empty.
    Input,
    Texts,
    Flag,
    Count,
    Seconds,
    OneOf(&'static [&'static str]),
}

use Shape::{Count, Flag, Input, OneOf, Seconds, Text, Texts};

const ID: Argument = Argument("id", Text, "The task's id or title");
const PID: Argument = Argument("pid", Count, "One of the task's processes, in place of id");
const OFFSET: Argument = Argument("offset", Count, "log: the byte to read from; default: the end of the log");

pub const TOOLS: [Tool; 2] = [
    Tool {
        name: "bg_task",
        description: "Background tasks that outlive your turn and your session: servers, long builds and tests, \
            pollers, log tails. spawn runs an arbitrary shell command (or a prompt), outside any sandbox. \
            Spawn, then move on or end your turn: you are told when it ends, or prints notifyPattern. \
            Do not poll or sleep. To follow a changing status, print it in a loop with notifyMode transition, \
            and write no guard against repeats. Stop what was meant for one turn.",
        runs_commands: true,
        arguments: &[
            Argument("action", OneOf(&["spawn", "list", "log", "stop", "clear", "wait", "send"]), ""),
            Argument("command", Text, "spawn: a line for bash"),
            Argument("prompt", Text, "spawn: work for another model, in place of command"),
            Argument("cwd", Text, "spawn: the folder to run in"),
            Argument("title", Text, "spawn: a short name"),
            ID,
            PID,
            Argument("notifyOnExit", Flag, "spawn: default true"),
            Argument("notifyOnOutput", Flag, "spawn: wake on new output"),
            Argument("notifyPattern", Text, "spawn, wait: a substring in any case, or /regex/flags"),
            Argument(
                "notifyMode",
                OneOf(&["always", "transition", "first-match-only"]),
                "spawn: default first-match-only with a pattern, else transition (wake when the output changes)",
            ),
            Argument("dedupeKey", Text, "spawn: tasks with one key share what counts as a transition"),
            Argument("timeoutSeconds", Seconds, "spawn: end it after this long. wait: give up (default 50)"),
            Argument("model", Text, "spawn, with prompt"),
            Argument("effort", Text, "spawn, with prompt"),
            Argument("postTo", Texts, "spawn: channels on which people hear of its end"),
            Argument("stdin", Flag, "spawn: keep its input open for send"),
            Argument("tty", Flag, "spawn: give it a terminal"),
            Argument("backend", OneOf(&["auto", "systemd", "process", "slurm"]), "spawn"),
            Argument("slurm", Texts, "spawn: arguments for sbatch"),
            Argument("on", Text, "spawn: run on this ssh host"),
            OFFSET,
            Argument("text", Input, "send: a line for its input"),
            Argument("eof", Flag, "send: then close its input"),
        ],
    },
    Tool {
        name: "bg_status",
        description: "List your background tasks, read one's log, or stop one. Starts nothing. \
            Do not poll: you are told when a task ends.",
        runs_commands: false,
        arguments: &[Argument("action", OneOf(&["list", "log", "stop"]), ""), ID, PID, OFFSET],
    },
];

impl Tool {
    /// As MCP lists it.
    pub fn describe(&self) -> Value {
        let property = |Argument(name, shape, about): &Argument| {
            let mut schema = shape.schema();
            if !about.is_empty() {
                schema["description"] = (*about).into();
            }
            ((*name).to_owned(), schema)
        };
        let properties: Map<_, _> = self.arguments.iter().map(property).collect();
        json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": { "type": "object", "properties": properties, "required": ["action"] },
            "annotations": { "readOnlyHint": false, "destructiveHint": true, "openWorldHint": self.runs_commands },
        })
    }

    /// The arguments in their proper types. Models send numbers as strings, and blanks for what they leave out.
    pub fn check(&self, given: Map<String, Value>) -> Result<Map<String, Value>> {
        let mut checked = Map::new();
        for (name, value) in given {
            let Some(Argument(_, shape, _)) = self.arguments.iter().find(|known| known.0 == name) else {
                let known: Vec<_> = self.arguments.iter().map(|known| known.0).collect();
                let name = text::first_chars(&name, 40);
                return Err(Error::usage(format!(
                    "{} has no argument '{name}'; it takes {}",
                    self.name,
                    known.join(", ")
                )));
            };
            if !(value.is_null() || value == "" && !matches!(shape, Input)) {
                let proper = shape.proper(value).ok_or_else(|| shape.mismatch(&name))?;
                checked.insert(name, proper);
            }
        }
        let Argument(action, actions, _) = self.arguments[0];
        if checked.contains_key(action) { Ok(checked) } else { Err(actions.mismatch(action)) }
    }
}

impl Shape {
    fn schema(self) -> Value {
        match self {
            Text | Input => json!({ "type": "string" }),
            Texts => json!({ "type": "array", "items": { "type": "string" } }),
            Flag => json!({ "type": "boolean" }),
            Count => json!({ "type": "integer" }),
            Seconds => json!({ "type": "number" }),
            OneOf(words) => json!({ "type": "string", "enum": words }),
        }
    }

    fn proper(self, value: Value) -> Option<Value> {
        match (self, value) {
            (Text | Input, value @ Value::String(_)) | (Flag, value @ Value::Bool(_)) => Some(value),
            (Text | Input, Value::Number(number)) => Some(number.to_string().into()),
            (Texts, one @ Value::String(_)) => Some(json!([one])),
            (Texts, Value::Array(many)) => many.iter().all(Value::is_string).then(|| many.into()),
            (Flag | Count | Seconds, Value::String(word)) => {
                self.proper(word.parse().ok().filter(|value: &Value| !value.is_string())?)
            }
            (Count, Value::Number(number)) => number.as_u64().map(Value::from),
            (Seconds, Value::Number(number)) => {
                number.as_f64().filter(|seconds| (0.0..=3e9).contains(seconds)).map(Value::from)
            }
            (OneOf(words), Value::String(word)) => words.contains(&&*word).then(|| word.into()),
            _ => None,
        }
    }

    fn mismatch(self, name: &str) -> Error {
        let wanted = match self {
            Text | Input => "a string",
            Texts => "a list of strings",
            Flag => "true or false",
            Count => "a whole number, 0 or more",
            Seconds => "a number of seconds, 0 or more",
            OneOf(words) => &format!("one of {}", words.join(", ")),
        };
        Error::usage(format!("{name} must be {wanted}"))
    }
}
