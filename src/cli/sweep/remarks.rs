//! What a sweep takes as it was written, though it is seldom meant so.

use crate::model::environment::Environment;
use crate::model::sweep::check::{self, Purpose};
use crate::model::sweep::rows::Rows;
use crate::model::sweep::{Axis, Sweep, placeholder};

/// A word in braces is likely a mistyped column, if there is one that is never used.
pub fn on_braces(sweep: &Sweep, variables: &Environment) -> Option<String> {
    let names = sweep.names();
    let used = check::used_names(sweep, variables, &names);
    let has_unused = names.iter().any(|name| !used.contains(*name));
    let is_name = |word: &str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let templates = check::templates(sweep, variables, &names);
    // A variable's value may be secret.
    let shown = templates.iter().filter(|(purpose, _)| *purpose != Purpose::Variable);
    shown.flat_map(|(_, template)| placeholder::unknown(template.source, &names)).find_map(
        |word| match word {
            "%" => Some("{%} is no placeholder; a member's slot is in $BGCTL_SLOT".to_owned()),
            _ if has_unused && is_name(word) => {
                Some(format!("{{{word}}} names no parameter, and stays as it is"))
            }
            _ => None,
        },
    )
}

pub fn on_blanks(sweep: &Sweep, rows: &Rows, variables: &Environment) -> Option<String> {
    // In a command they do no harm.
    sweep.template.as_ref()?;
    let used = check::used_names(sweep, variables, &sweep.names());
    let is_padded = |value: &[u8]| value.starts_with(b" ") || value.ends_with(b" ");
    let origin = sweep.axes.iter().find_map(|axis| match axis {
        Axis::List { name, values } => {
            values.iter().any(|value| is_padded(&value.0)).then(|| format!("'{name}'"))
        }
        Axis::Numbers { .. } => None,
        Axis::Table { names, .. } => {
            let mut columns = (0..names.len()).filter(|&column| used.contains(&names[column]));
            let row =
                columns.find_map(|column| (0..rows.count()).find(|&row| is_padded(rows.cell(row, column))));
            row.map(|row| rows.origin(row))
        }
    })?;
    Some(format!("{origin} has a value that starts or ends with a space, which is kept"))
}
