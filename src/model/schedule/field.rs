//! Writing the fields of a calendar expression.

use std::fmt::Display;

/// One field of an expression, which may have `count` values.
pub fn list(values: &[impl Display], count: usize) -> String {
    if values.len() == count {
        return "*".into();
    }
    values.iter().map(|value| format!("{value:02}")).collect::<Vec<_>>().join(",")
}
