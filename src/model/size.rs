//! Whether a job is one that the kernel would start.

use super::environment::Environment;
use super::spec::Job;
use crate::error::{Error, Result};

/// The kernel's limit on one argument or variable.
pub const LONGEST_WORD: usize = (128 << 10) - 1;
/// The kernel's limit on all of them, under the usual stack limit.
const LARGEST_ARGV: usize = 2 << 20;
const LARGEST_PROMPT: usize = 8 << 20;

/// Of arguments or variables.
#[derive(Clone, Copy)]
pub struct Lengths {
    longest: usize,
    /// With each one's NUL and pointer.
    total: usize,
}

impl Lengths {
    fn of(lengths: impl Iterator<Item = usize> + Clone) -> Self {
        Self {
            longest: lengths.clone().max().unwrap_or(0),
            total: lengths.map(|length| length + 1 + size_of::<usize>()).sum(),
        }
    }

    pub fn of_variables(environment: &Environment) -> Self {
        Self::of(environment.env.iter().map(|(name, value)| name.0.len() + 1 + value.0.len()))
    }
}

pub fn check(job: &Job, variables: Lengths) -> Result<()> {
    let words = match job {
        Job::Program(argv) => &argv[..],
        Job::Line(line) => std::slice::from_ref(line),
        Job::Prompt(prompt)
            if prompt.text.len() + prompt.context.as_ref().map_or(0, String::len) > LARGEST_PROMPT =>
        {
            return Err(Error::usage(
                "the prompt is larger than the limit of 8 MiB; name a file in it instead",
            ));
        }
        Job::Prompt(_) | Job::Watch(_) | Job::Sweep(_) => return Ok(()),
    };
    let arguments = Lengths::of(words.iter().map(|word| word.0.len()));
    let fault = if words.first().is_none_or(|first| first.0.trim_ascii().is_empty()) {
        "the command is empty"
    } else if words.iter().any(|word| word.0.contains(&0)) {
        "the command holds a NUL byte, which no program can be given"
    } else if arguments.longest.max(variables.longest) > LONGEST_WORD {
        "an argument, shell line or variable is longer than the kernel's limit of 128 KiB; put it in a file"
    } else if arguments.total + variables.total > LARGEST_ARGV {
        "the arguments and the environment are larger than the limit of 2 MiB; put them in a file"
    } else {
        return Ok(());
    };
    Err(Error::usage(fault))
}
