//! Tokens and URLs in the settings. No error here quotes one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::paths::Paths;
use crate::error::{Context, Error, Result};

const LARGEST_FILE: u64 = 16 << 10;

/// Its error reads on from "the channel" or "the runner".
pub type Checker = fn(&str) -> Result<(), &'static str>;

#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    Given(String),
    File(PathBuf),
}

impl Secret {
    /// From the settings `KEY` and `KEY_file`.
    pub fn new(
        key: &str,
        given: Option<String>,
        file: Option<PathBuf>,
        check: Checker,
    ) -> Result<Option<Self>, String> {
        match (given, file) {
            (Some(_), Some(_)) => Err(format!("has both {key} and {key}_file; keep one")),
            (Some(given), None) => Ok(check(given.trim()).map(|()| Some(Self::Given(given.trim().into())))?),
            (None, file) => Ok(file.map(Self::File)),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Given(_) => None,
            Self::File(path) => Some(path),
        }
    }

    /// A file is read at each use. `owner` is for an error.
    pub fn reveal(&self, owner: &str, paths: &Paths, check: Checker) -> Result<String> {
        let path = match self {
            Self::Given(text) => return Ok(text.clone()),
            Self::File(path) => paths.expand(path),
        };
        let text = File::open(&path).and_then(|file| std::io::read_to_string(file.take(LARGEST_FILE)));
        let text = text.context(format_args!("cannot read {}", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        check(text).map_err(|fault| Error::failed(format!("{owner} {fault} in {}", path.display())))?;
        Ok(text.into())
    }
}

pub fn check_url(url: &str) -> Result<(), &'static str> {
    let parsed = url.parse::<ureq::http::Uri>().ok();
    let is_valid = parsed.is_some_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
    });
    is_valid.then_some(()).ok_or("needs a url that starts with https:// or http:// and has no spaces")
}

pub fn check_token(token: &str) -> Result<(), &'static str> {
    let is_valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_valid.then_some(()).ok_or("needs a token that is one word of ASCII characters")
}
