//! Finding placeholders, and the text that each stands for.

use std::borrow::Cow;
use std::ops::Range;

use super::{LINE, Params};

/// The parameter that, where there is one, holds the member's number in place of its row.
pub const NUMBER: &str = "#";

#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder<'a> {
    pub span: Range<usize>,
    pub meaning: Meaning<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning<'a> {
    /// `{{}}`.
    Braces,
    /// `{#}`.
    Number,
    Value(&'a str, Part),
}

/// Of a value that is a path, as GNU parallel cuts them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Whole,
    WithoutExtension,
    File,
    Folder,
    FileWithoutExtension,
}

/// In their order. `{}` and its kin count only if [`LINE`] is among the names.
pub fn find<'a>(template: &'a [u8], names: &[&str]) -> Vec<Placeholder<'a>> {
    let placeholder = |(span, inside)| match inside {
        "{}" => Some(Placeholder { span, meaning: Meaning::Braces }),
        _ => Some(Placeholder { span, meaning: meaning(inside, names)? }),
    };
    braces(template).filter_map(placeholder).collect()
}

/// What is inside the braces that would be placeholders, were there parameters of those names.
pub fn unknown<'a>(template: &'a [u8], names: &[&str]) -> impl Iterator<Item = &'a str> {
    braces(template).map(|(_, inside)| inside).filter(|inside| meaning(inside, names).is_none())
}

/// The innermost pairs and `{{}}`, each with what is inside it.
fn braces(template: &[u8]) -> impl Iterator<Item = (Range<usize>, &str)> {
    memchr::memchr_iter(b'{', template).filter_map(|start| {
        let (before, rest) = (&template[..start], &template[start + 1..]);
        let length = memchr::memchr2(b'{', b'}', rest).filter(|&length| rest[length] == b'}')?;
        let (inside, end) = (str::from_utf8(&rest[..length]).ok()?, start + length + 2);
        // `{{name}}` belongs to Go's and Jinja's templates, and `${name}` to the shell.
        if before.ends_with(b"{") && template.get(end) == Some(&b'}') {
            return inside.is_empty().then_some((start - 1..end + 1, "{}"));
        }
        (!before.ends_with(b"$")).then_some((start..end, inside))
    })
}

fn meaning<'a>(inside: &'a str, names: &[&str]) -> Option<Meaning<'a>> {
    let (name, part) = match inside {
        NUMBER => return Some(Meaning::Number),
        "" => (LINE, Part::Whole),
        "." => (LINE, Part::WithoutExtension),
        "/" => (LINE, Part::File),
        "//" => (LINE, Part::Folder),
        "/." => (LINE, Part::FileWithoutExtension),
        name => (name, Part::Whole),
    };
    names.contains(&name).then_some(Meaning::Value(name, part))
}

impl Meaning<'_> {
    pub fn text(self, params: &Params) -> Cow<'_, [u8]> {
        match self {
            Self::Braces => b"{}".into(),
            Self::Number => match params.get(NUMBER) {
                Some(number) => Cow::from(&number.0),
                None => params.number.to_string().into_bytes().into(),
            },
            Self::Value(name, part) => part.of(params.get(name).map_or(&[], |value| &value.0)).into(),
        }
    }
}

impl Part {
    pub fn of(self, path: &[u8]) -> &[u8] {
        match self {
            Self::Whole => path,
            Self::WithoutExtension => match memchr::memrchr2(b'.', b'/', path) {
                Some(dot) if path[dot] == b'.' => &path[..dot],
                Some(_) | None => path,
            },
            Self::File => memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..]),
            Self::FileWithoutExtension => Self::WithoutExtension.of(Self::File.of(path)),
            Self::Folder => {
                let trimmed = without_final_slashes(path);
                let slash = memchr::memrchr(b'/', trimmed);
                slash.map_or(b".", |slash| without_final_slashes(&trimmed[..=slash]))
            }
        }
    }
}

/// The root keeps its own.
fn without_final_slashes(mut path: &[u8]) -> &[u8] {
    while let [rest @ .., b'/'] = path
        && !rest.is_empty()
    {
        path = rest;
    }
    path
}
