//! Editing Codex's `config.toml` in place, so that its comments and layout stay.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::{Goal, SERVER};

const SERVERS: &str = "mcp_servers";

pub fn edit(source: &str, server: &Value, goal: Goal) -> Result<String, String> {
    // The parser's full message quotes the line, which may hold a token.
    let mut document: DocumentMut = source.parse().map_err(|error: toml_edit::TomlError| {
        let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or_default();
        format!("line {} is not TOML ({})", before.matches('\n').count() + 1, error.message())
    })?;
    let unedited = document.to_string();
    match goal {
        Goal::Install => add_server(&mut document, server)?,
        Goal::Remove => remove_server(&mut document),
    }
    Ok(match document.to_string() {
        edited if edited == unedited => source.to_owned(),
        // The library writes its own line ends.
        edited if source.contains("\r\n") => edited.replace("\r\n", "\n").replace('\n', "\r\n"),
        edited => edited,
    })
}

/// Whatever else the user has put in the entry stays, and so do variables added to `env_vars`.
fn add_server(document: &mut DocumentMut, server: &Value) -> Result<(), String> {
    let entry = table(table(document.as_table_mut(), SERVERS)?, SERVER)?;
    for (key, wanted) in server.as_object().into_iter().flatten() {
        let words = || wanted.as_array().into_iter().flatten().filter_map(Value::as_str);
        let present = entry.entry(key).or_insert(Item::None);
        let listed: Vec<_> = present.as_array().into_iter().flatten().map(|word| word.as_str()).collect();
        let missing: Vec<_> = words().filter(|word| !listed.contains(&Some(word))).collect();
        match (wanted.as_str(), present.as_array_mut()) {
            (Some(word), _) => {
                if present.as_str() != Some(word) {
                    *present = toml_edit::value(word);
                }
            }
            (None, Some(list)) if key == "env_vars" => list.extend(missing),
            (None, _) if missing.is_empty() => {}
            (None, _) => *present = toml_edit::value(words().collect::<Array>()),
        }
    }
    Ok(())
}

/// A table that was only implied by ours goes with it.
fn remove_server(document: &mut DocumentMut) {
    let Some(servers) = document.get_mut(SERVERS).and_then(Item::as_table_like_mut) else { return };
    let removed = servers.remove(SERVER);
    // Comments above a header belong to its table as far as the library knows.
    let above = removed.as_ref().and_then(|entry| entry.as_table()?.decor().prefix()?.as_str());
    if let Some(comments) = above.filter(|above| above.contains('#')) {
        document.set_trailing(format!("{comments}{}", document.trailing().as_str().unwrap_or_default()));
    }
}

fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, String> {
    if !parent.contains_key(name) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).ok_or(format!("{name} is not a table"))
}
