//! What the two tools are said to be, and holding a call's arguments to that.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::arguments::Arguments;
use crate::error::{Context, Error, Result};
use crate::model::options::TaskOptions;
use crate::model::text;

/// Added by bgctl's own hooks and adapters to a call whose reply the conversation's model does not see.
pub const ASIDE: &str = "bgctlAside";

pub struct Tool {
    pub name: &'static str,
    description: &'static str,
    runs_commands: bool,
    arguments: fn() -> Vec<Argument>,
}

struct Argument {
    name: String,
    /// As schemars made it.
    schema: Value,
}

pub const TOOLS: [Tool; 2] = [
    Tool {
        name: "bg_task",
        description: "Background tasks that outlive your turn and your session: servers, long builds and tests, \
            pollers, log tails. spawn runs an arbitrary shell command (or a prompt), outside any sandbox. \
            Spawn, then move on or end your turn: you are told when it ends, or prints notifyPattern. \
            Do not poll or sleep. To follow a changing status, print it in a loop with notifyMode transition, \
            and write no guard against repeats. Stop what was meant for one turn.",
        runs_commands: true,
        arguments: task_arguments,
    },
    Tool {
        name: "bg_status",
        description: "List your background tasks, read one's log, or stop one. Starts nothing. \
            Do not poll: you are told when a task ends.",
        runs_commands: false,
        arguments: status_arguments,
    },
];

/// `action` comes first.
fn task_arguments() -> Vec<Argument> {
    let mut options = fields::<TaskOptions>();
    for Argument { schema, .. } in &mut options {
        schema["description"] =
            format!("spawn: {}", schema["description"].as_str().unwrap_or_default()).into();
    }
    fields::<Arguments>().into_iter().chain(options).collect()
}

fn status_arguments() -> Vec<Argument> {
    let mut arguments = fields::<Arguments>();
    arguments.retain(|argument| ["action", "id", "pid", "offset"].contains(&&*argument.name));
    arguments[0].schema["enum"] = json!(["list", "log", "stop"]);
    arguments
}

/// In alphabetical order.
fn fields<T: JsonSchema>() -> Vec<Argument> {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let Some(Value::Object(fields)) = generator.into_root_schema_for::<T>().remove("properties") else {
        unreachable!("a struct has properties")
    };
    fields.into_iter().map(|(name, schema)| Argument { name, schema }).collect()
}

impl Tool {
    /// As MCP lists it.
    pub fn describe(&self) -> Value {
        let properties: Map<_, _> = (self.arguments)()
            .iter()
            .map(|argument| (argument.name.clone(), argument.plain_schema()))
            .collect();
        json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": { "type": "object", "properties": properties, "required": ["action"] },
            "annotations": { "readOnlyHint": false, "destructiveHint": true, "openWorldHint": self.runs_commands },
        })
    }

    /// Models send numbers as strings, and blanks for what they leave out.
    pub fn read(&self, given: Map<String, Value>) -> Result<(Arguments, TaskOptions)> {
        let known = (self.arguments)();
        let mut checked = Map::new();
        for (name, value) in given {
            let Some(argument) = known.iter().find(|known| known.name == name) else {
                let known: Vec<_> = known.iter().map(|known| &*known.name).collect();
                let name = text::first_chars(&name, 40);
                return Err(Error::usage(format!(
                    "{} has no argument '{name}'; it takes {}",
                    self.name,
                    known.join(", ")
                )));
            };
            if !argument.is_left_out(&value) {
                let proper = argument.proper(value).ok_or_else(|| argument.mismatch())?;
                // On its own, since serde's errors do not name the field.
                TaskOptions::deserialize(json!({ &name: proper }))
                    .context(format_args!("{name} is not valid"))?;
                checked.insert(name, proper);
            }
        }
        if !checked.contains_key("action") {
            return Err(known[0].mismatch());
        }
        let both =
            Arguments::deserialize(&checked).and_then(|own| Ok((own, TaskOptions::deserialize(&checked)?)));
        both.context("cannot read the arguments")
    }
}

impl Argument {
    /// Some agents choke on null types, formats and other keywords than these.
    fn plain_schema(&self) -> Value {
        let mut plain = json!({ "type": self.kind() });
        for keyword in ["description", "items"] {
            if let Some(value) = self.schema.get(keyword) {
                plain[keyword] = value.clone();
            }
        }
        if let Some(words) = self.words() {
            plain["enum"] = words.into();
        }
        plain
    }

    /// That of an `Option` is a list, with null second.
    fn kind(&self) -> &str {
        let kind = &self.schema["type"];
        kind.as_str().or(kind[0].as_str()).unwrap_or_default()
    }

    fn words(&self) -> Option<Vec<&str>> {
        Some(self.schema["enum"].as_array()?.iter().filter_map(Value::as_str).collect())
    }

    fn has_format(&self, format: &str) -> bool {
        self.schema["format"] == format
    }

    fn is_left_out(&self, value: &Value) -> bool {
        value.is_null() || value == "" && self.schema["minLength"] != 0
    }

    /// The value in the argument's own type.
    fn proper(&self, value: Value) -> Option<Value> {
        if let Some(words) = self.words() {
            return words.contains(&value.as_str()?).then_some(value);
        }
        match (self.kind(), value) {
            ("string", value) => as_text(value),
            ("array", Value::Array(many)) if self.has_format("tasks") => {
                many.into_iter().map(as_text).collect()
            }
            ("array", Value::Array(many)) => many.iter().all(Value::is_string).then(|| many.into()),
            ("array", one) => self.proper(json!([one])),
            ("boolean" | "integer" | "number", Value::String(word)) => {
                self.proper(word.parse().ok().filter(|value: &Value| !value.is_string())?)
            }
            ("boolean", value) => value.is_boolean().then_some(value),
            ("integer", Value::Number(number)) => {
                let bound = |keyword| self.schema[keyword].as_i64().map(i128::from);
                let range = bound("minimum").unwrap_or(i128::MIN)..=bound("maximum").unwrap_or(i128::MAX);
                range.contains(&number.as_i128()?).then(|| number.into())
            }
            ("number", Value::Number(number)) => {
                (0.0..=3e9).contains(&number.as_f64()?).then(|| number.into())
            }
            _ => None,
        }
    }

    fn mismatch(&self) -> Error {
        let wanted = match (self.kind(), &self.schema["minimum"], &self.schema["maximum"]) {
            ("boolean", ..) => "true or false",
            ("integer", Value::Null, _) => "a whole number",
            ("integer", least, Value::Null) => &format!("a whole number, {least} or more"),
            ("integer", least, most) => &format!("a whole number from {least} to {most}"),
            ("number", ..) if self.has_format("seconds") => "a number of seconds, 0 or more",
            ("number", ..) => "a number, 0 or more",
            ("array", ..) => "a list of strings",
            _ => &self.words().map_or("a string".into(), |words| format!("one of {}", words.join(", "))),
        };
        Error::usage(format!("{} must be {wanted}", self.name))
    }
}

fn as_text(value: Value) -> Option<Value> {
    match value {
        Value::String(_) => Some(value),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}
