//! The `[runners]` settings: what a prompt can be given to.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::secrets::{Secret, check_token, check_url};
use crate::model::agent::{self, Agent};

#[derive(Clone, Debug)]
pub struct Runner {
    pub kind: Kind,
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Agent {
        agent: Agent,
        program: String,
        args: Vec<String>,
    },
    /// Never empty.
    Command(Vec<String>),
    Server {
        url: String,
        token: Option<Token>,
    },
}

#[derive(Clone, Debug)]
pub enum Token {
    Secret(Secret),
    /// The name of a variable in the task's environment.
    Variable(String),
}

#[derive(Debug, Default)]
pub struct Runners(BTreeMap<String, Runner>);

impl Runners {
    /// The built-in runners need no settings.
    pub fn get(&self, name: &str) -> Option<Runner> {
        self.0.get(name).cloned().or_else(|| Table::default().into_runner(name).ok())
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            agent::names().into_iter().map(String::from).chain(self.0.keys().cloned()).collect();
        names.sort();
        names.dedup();
        names
    }
}

/// One runner as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [runners.claude]")]
struct Table {
    agent: Option<String>,
    program: Option<String>,
    args: Vec<String>,
    command: Option<Vec<String>>,
    url: Option<String>,
    token: Option<String>,
    token_file: Option<PathBuf>,
    token_env: Option<String>,
    model: Option<String>,
    effort: Option<String>,
}

impl Table {
    fn into_runner(self, name: &str) -> Result<Runner, String> {
        let Self { agent, program, args, command, url, token, token_file, token_env, model, effort } = self;
        if [token.is_some(), token_file.is_some(), token_env.is_some()].iter().filter(|given| **given).count()
            > 1
        {
            return Err("takes only one of token, token_file and token_env".into());
        }
        let token = Secret::new("token", token, token_file, check_token)?
            .map(Token::Secret)
            .or(token_env.map(Token::Variable));
        let kind = match (agent, command, url) {
            (_, _, None) if token.is_some() => return Err("takes a token only with a url".into()),
            (agent, None, None) => {
                let agent = agent::named(agent.as_deref().unwrap_or(name)).ok_or_else(|| {
                    let mut others = agent::names();
                    let last = others.pop().unwrap_or_default();
                    format!("needs a command, a url or an agent, which is {} or {last}", others.join(", "))
                })?;
                Kind::Agent { agent, program: program.unwrap_or_else(|| agent.to_string()), args }
            }
            (None, ..) if program.is_some() => return Err("takes a program only if it is an agent".into()),
            (None, Some(command), None) if command.first().is_none_or(String::is_empty) => {
                return Err("has an empty command".into());
            }
            (None, Some(command), None) => Kind::Command([command, args].concat()),
            (None, None, Some(_)) if !args.is_empty() => return Err("takes no args with a url".into()),
            (None, None, Some(url)) => {
                check_url(url.trim()).map(|()| Kind::Server { url: url.trim().into(), token })?
            }
            _ => return Err("takes only one of command, url and agent".into()),
        };
        let filled = |value: Option<String>| Some(value?.trim().to_owned()).filter(|value| !value.is_empty());
        Ok(Runner { kind, model: filled(model), effort: filled(effort) })
    }
}

/// Reads a runner knowing its name, so that a fault is reported at that runner's line.
struct Named<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Named<'_> {
    type Value = Runner;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Runner, D::Error> {
        let runner = Table::deserialize(deserializer)?.into_runner(self.0);
        runner.map_err(|fault| de::Error::custom(format!("runner '{}' {fault}", self.0)))
    }
}

impl<'de> Visitor<'de> for Runners {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("tables such as [runners.claude]")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut tables: A) -> Result<Self, A::Error> {
        while let Some(name) = tables.next_key::<String>()? {
            let runner = tables.next_value_seed(Named(&name))?;
            self.0.insert(name, runner);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Runners {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}
