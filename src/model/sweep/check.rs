//! Refusing a sweep that has a member which could not run as it was meant. Each value is looked at
//! by itself, and not once for each member that has it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::placeholder::{Meaning, NUMBER, Part};
use super::rows::Rows;
use super::shell::Place;
use super::template::{self, Template};
use super::{Axis, LINE, MOST_MEMBERS, Params, Sweep};
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::size::{self, Lengths};
use crate::model::spec::Job;
use crate::model::text;

/// What a text with placeholders is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Program,
    Argument,
    Prompt,
    Folder,
    Variable,
}

/// Every text of the sweep that may have placeholders.
pub fn templates<'a>(
    sweep: &'a Sweep,
    environment: &'a Environment,
    names: &[&str],
) -> Vec<(Purpose, Template<'a>)> {
    let text = |purpose, source: &'a [u8]| (purpose, Template::text(source, names));
    let mut templates = match &sweep.template {
        None => vec![text(Purpose::Program, b"{}")],
        Some(Job::Line(line)) => vec![(Purpose::Argument, Template::line(&line.0, names))],
        Some(Job::Program(argv)) => {
            let purposes = [Purpose::Program].into_iter().chain(std::iter::repeat(Purpose::Argument));
            purposes.zip(Template::arguments(argv, names)).collect()
        }
        Some(Job::Prompt(prompt)) => {
            let rest = [&prompt.context, &prompt.model, &prompt.effort].into_iter().flatten();
            [&prompt.text]
                .into_iter()
                .chain(rest)
                .map(|part| text(Purpose::Prompt, part.as_bytes()))
                .collect()
        }
        Some(Job::Watch(_) | Job::Sweep(_)) => Vec::new(),
    };
    templates.extend(sweep.cwd.iter().map(|cwd| text(Purpose::Folder, &cwd.0)));
    let variables = environment.distinct_env().filter(|(name, _)| sweep.env.contains(name));
    templates.extend(variables.map(|(_, value)| text(Purpose::Variable, &value.0)));
    templates
}

/// Those of `names` that some placeholder stands for, and [`NUMBER`] if one stands for that.
pub fn used_names(sweep: &Sweep, environment: &Environment, names: &[&str]) -> BTreeSet<String> {
    let templates = templates(sweep, environment, names);
    templates.iter().flat_map(slots).map(|slot| slot.name.to_owned()).collect()
}

/// Needs no line of input, and so can come before the wait for one.
pub fn parameters(sweep: &Sweep, environment: &Environment) -> Result<()> {
    let names = sweep.names();
    let mut seen = BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        return Err(Error::usage(format!("there are two parameters named '{name}'; rename one")));
    }
    let used = used_names(sweep, environment, &names);
    for axis in sweep.axes.iter().filter(|axis| !axis.names().iter().any(|name| used.contains(name))) {
        let fault = match axis {
            Axis::Table { names, .. } if names == &[LINE] => continue,
            Axis::Table { names, .. } => {
                let placeholders: Vec<_> = names.iter().map(|name| format!("{{{name}}}")).collect();
                let placeholders = placeholders.join(" ");
                format!(
                    "no column of the table is used; its first row names {}",
                    text::first_chars(&placeholders, 200)
                )
            }
            Axis::List { name, .. } | Axis::Numbers { name, .. } => {
                format!(
                    "the parameter '{name}' is never used; write {{{name}}}, with no $, where its value goes"
                )
            }
        };
        return Err(Error::usage(fault));
    }
    match sweep.rows() {
        rows if rows > MOST_MEMBERS.into() => Err(too_many()),
        _ => Ok(()),
    }
}

pub fn too_many() -> Error {
    Error::usage(format!("a sweep may have at most {MOST_MEMBERS} members; split it"))
}

/// All that can be known before a member starts. `rows` are those of the sweep's table, if it has one.
pub fn members(sweep: &Sweep, rows: &Rows, environment: &Environment) -> Result<()> {
    parameters(sweep, environment)?;
    if sweep.rows() == 0 {
        return Err(Error::usage("the sweep would have no members"));
    }
    let templates = templates(sweep, environment, &sweep.names());
    let all: Vec<_> = templates.iter().flat_map(slots).collect();
    let last = sweep.rows().to_string();
    for slot in all.iter().filter(|slot| slot.name == NUMBER) {
        slot.check(last.as_bytes(), || "the member's number".to_owned())?;
    }
    let axes: Vec<_> = sweep.axes.iter().map(|axis| Values { axis, rows }).collect();
    axes.iter().try_for_each(|values| values.check(&all))?;

    // The member with the longest command in all, and for each text the one that makes it longest.
    let mut groups = vec![all];
    groups.extend(
        templates.iter().map(|text| slots(text).collect::<Vec<_>>()).filter(|slots| !slots.is_empty()),
    );
    groups.dedup_by_key(|slots| slots.iter().map(|slot| std::ptr::from_ref(slot.place)).collect::<Vec<_>>());
    groups.iter().try_for_each(|slots| check_longest(sweep, &axes, slots, environment))
}

fn check_longest(sweep: &Sweep, axes: &[Values], slots: &[Slot], environment: &Environment) -> Result<()> {
    let longest: Vec<_> = axes.iter().map(|values| (values, values.longest(slots))).collect();
    let values = longest.iter().flat_map(|(values, (_, index))| values.named(*index)).collect();
    let params = Params { number: sweep.rows() as u32, values };
    let mut environment = environment.clone();
    template::environment(sweep, &mut environment, &params);
    let job = template::job(sweep.template.as_ref(), &params);
    size::check(&job, Lengths::of_variables(&environment)).map_err(|error| {
        match longest.iter().max_by_key(|(_, (length, _))| length) {
            Some((values, (1.., index))) => Error::usage(format!("{}: {error}", values.origin(*index))),
            Some(_) | None => error,
        }
    })
}

/// A placeholder that stands for a value.
struct Slot<'a> {
    typed: &'a [u8],
    name: &'a str,
    part: Part,
    place: &'a Place,
    purpose: Purpose,
    /// It is all of its text.
    is_alone: bool,
}

fn slots<'a>((purpose, template): &'a (Purpose, Template<'a>)) -> impl Iterator<Item = Slot<'a>> {
    template.slots.iter().filter_map(|(found, place)| {
        let (name, part) = match found.meaning {
            Meaning::Braces => return None,
            Meaning::Number => (NUMBER, Part::Whole),
            Meaning::Value(name, part) => (name, part),
        };
        let typed = &template.source[found.span.clone()];
        Some(Slot { typed, name, part, place, purpose: *purpose, is_alone: typed == template.source })
    })
}

impl Slot<'_> {
    fn check(&self, value: &[u8], origin: impl Fn() -> String) -> Result<()> {
        let value = self.part.of(value);
        let fault = match self.purpose {
            _ if value.contains(&0) => "holds a NUL byte, which no program can be given".to_owned(),
            Purpose::Prompt if str::from_utf8(value).is_err() => {
                "is not UTF-8, as a prompt must be".to_owned()
            }
            Purpose::Program if self.is_alone && value.trim_ascii().is_empty() => {
                "names no program".to_owned()
            }
            Purpose::Folder if self.is_alone && value.is_empty() => "names no folder".to_owned(),
            _ => match self.place.objection(value) {
                Some(place) => format!("cannot stay text {place}"),
                None => return Ok(()),
            },
        };
        let (value, typed) = (String::from_utf8_lossy(value), String::from_utf8_lossy(self.typed));
        Err(Error::usage(format!("{}: '{}' for {typed} {fault}", origin(), text::first_chars(&value, 60))))
    }
}

/// Those of one axis.
struct Values<'a> {
    axis: &'a Axis,
    rows: &'a Rows,
}

impl Values<'_> {
    /// Of a range only the ends count: no number between them is longer, or has a sign or a zero that they lack.
    fn indices(&self) -> impl Iterator<Item = u64> {
        let length = self.axis.length();
        let step = if let Axis::Numbers { .. } = self.axis { (length - 1).max(1) } else { 1 };
        (0..length).step_by(step as usize)
    }

    fn get(&self, index: u64, column: usize) -> Cow<'_, [u8]> {
        match self.axis.value(index) {
            Some(value) => value.0.into(),
            None => self.rows.cell(index as u32, column).into(),
        }
    }

    fn named(&self, index: u64) -> impl Iterator<Item = (String, Bytes)> {
        let names = self.axis.names().iter().enumerate();
        names.map(move |(column, name)| (name.clone(), Bytes(self.get(index, column).into())))
    }

    fn origin(&self, index: u64) -> String {
        match self.axis {
            Axis::Table { .. } => self.rows.origin(index as u32),
            Axis::List { name, .. } | Axis::Numbers { name, .. } => {
                format!("value {} of '{name}'", index + 1)
            }
        }
    }

    /// The slots that this axis fills, each with its column.
    fn own<'a>(&self, slots: &'a [Slot]) -> Vec<(usize, &'a Slot<'a>)> {
        let column = |slot: &Slot| self.axis.names().iter().position(|name| name == slot.name);
        slots.iter().filter_map(|slot| Some((column(slot)?, slot))).collect()
    }

    fn check(&self, slots: &[Slot]) -> Result<()> {
        let own = self.own(slots);
        for index in self.indices() {
            for (column, slot) in &own {
                slot.check(&self.get(index, *column), || self.origin(index))?;
            }
        }
        Ok(())
    }

    /// The most bytes that one index puts in these slots, and that index.
    fn longest(&self, slots: &[Slot]) -> (usize, u64) {
        let (own, mut written) = (self.own(slots), Vec::new());
        let length = |index| {
            written.clear();
            for (column, slot) in &own {
                slot.place.write(slot.part.of(&self.get(index, *column)), &mut written);
            }
            (written.len(), index)
        };
        self.indices().map(length).max().unwrap_or_default()
    }
}
