//! Putting a member's values in place of a sweep's placeholders.

use super::placeholder::{self, Meaning, Placeholder};
use super::shell::{self, Place};
use super::{LINE, Params, Sweep};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::spec::{Job, Prompt};

/// One argument, line or other text, with the place that each of its placeholders stands in.
#[derive(Debug)]
pub struct Template<'a> {
    pub source: &'a [u8],
    pub slots: Vec<(Placeholder<'a>, Place)>,
}

impl<'a> Template<'a> {
    /// For text that no shell reads.
    pub fn text(source: &'a [u8], names: &[&str]) -> Self {
        let found = placeholder::find(source, names);
        Self { source, slots: found.into_iter().map(|found| (found, Place::default())).collect() }
    }

    pub fn line(source: &'a [u8], names: &[&str]) -> Self {
        let found = placeholder::find(source, names);
        let spans: Vec<_> = found.iter().map(|found| found.span.clone()).collect();
        Self { source, slots: found.into_iter().zip(shell::places(source, &spans)).collect() }
    }

    pub fn arguments(argv: &'a [Bytes], names: &[&str]) -> Vec<Self> {
        let words: Vec<_> = argv.iter().map(|word| &*word.0).collect();
        let argument = |(word, role): (&&'a [u8], _)| match role {
            shell::Role::Text => Self::text(word, names),
            shell::Role::Script => Self::line(word, names),
            shell::Role::Guarded(guard) => {
                let mut template = Self::text(word, names);
                for (found, place) in &mut template.slots {
                    place.restrict(guard, word, found.span.start);
                }
                template
            }
        };
        words.iter().zip(shell::roles(&words)).map(argument).collect()
    }

    /// Whether each value can stay text in its place.
    fn admits(&self, params: &Params) -> bool {
        let mut guarded = self.slots.iter().filter(|(_, place)| place.is_guarded());
        guarded.all(|(found, place)| {
            found.meaning == Meaning::Braces || place.objection(&found.meaning.text(params)).is_none()
        })
    }

    pub fn fill(&self, params: &Params) -> Bytes {
        let (mut filled, mut copied) = (Vec::with_capacity(self.source.len() + 32), 0);
        for (found, place) in &self.slots {
            filled.extend(&self.source[copied..found.span.start]);
            let value = found.meaning.text(params);
            match found.meaning {
                Meaning::Braces => filled.extend(&*value),
                Meaning::Number | Meaning::Value(..) => place.write(&value, &mut filled),
            }
            copied = found.span.end;
        }
        filled.extend(&self.source[copied..]);
        Bytes(filled)
    }
}

/// A member's job. Without a template, its [`LINE`] is a line for the shell.
pub fn job(template: Option<&Job>, params: &Params) -> Job {
    // A sweep with such a value is refused when it is made. Were it not, the value must still not run.
    let refusal = || Job::Line("echo 'bgctl: a value cannot stay text in this command' >&2; exit 2".into());
    let prose = |template: &String| text(template.as_bytes(), params).lossy().into_owned();
    match template {
        None => Job::Line(params.get(LINE).cloned().unwrap_or_default()),
        Some(Job::Line(line)) => {
            let line = Template::line(&line.0, &names(params));
            if line.admits(params) { Job::Line(line.fill(params)) } else { refusal() }
        }
        Some(Job::Program(argv)) => {
            let argv = Template::arguments(argv, &names(params));
            if !argv.iter().all(|word| word.admits(params)) {
                return refusal();
            }
            Job::Program(argv.iter().map(|word| word.fill(params)).collect())
        }
        Some(Job::Prompt(prompt)) => Job::Prompt(Prompt {
            text: prose(&prompt.text),
            context: prompt.context.as_ref().map(prose),
            runner: prompt.runner.clone(),
            model: prompt.model.as_ref().map(prose),
            effort: prompt.effort.as_ref().map(prose),
        }),
        Some(other @ (Job::Watch(_) | Job::Sweep(_))) => other.clone(),
    }
}

/// For text that no shell reads.
pub fn text(template: &[u8], params: &Params) -> Bytes {
    Template::text(template, &names(params)).fill(params)
}

/// A member's folder. `cwd` is the sweep's own, which is never a template.
pub fn folder(sweep: &Sweep, cwd: &Bytes, params: &Params) -> Bytes {
    match &sweep.cwd {
        Some(template) => cwd.as_path().join(text(&template.0, params).as_path()).into(),
        None => cwd.clone(),
    }
}

/// Turns the sweep's environment into a member's.
pub fn environment(sweep: &Sweep, environment: &mut Environment, params: &Params) {
    for name in &sweep.env {
        if let Some((_, value)) = environment.env.iter_mut().rfind(|(known, _)| known == name) {
            *value = text(&value.0, params);
        }
    }
}

fn names(params: &Params) -> Vec<&str> {
    params.values.iter().map(|(name, _)| &**name).collect()
}
