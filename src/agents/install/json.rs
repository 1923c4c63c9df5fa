//! Editing JSON settings in place, so that their comments and layout stay.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{Goal, SERVER, plan};
use crate::model::agent::Agent;

/// What some agent reads, and no more: a file that its agent would reject is not to look mended.
const GRAMMAR: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn edit(
    source: &str,
    server: Option<&Value>,
    hooks: &[(&str, Value)],
    agent: Agent,
    goal: Goal,
) -> Result<String, String> {
    let root = CstRootNode::parse(source, &GRAMMAR)
        .map_err(|error| format!("line {} is not JSON ({})", error.line_display(), error.kind()))?;
    if root.value().is_none() && goal == Goal::Remove {
        return Ok(source.to_owned());
    }
    let settings = root.object_value_or_create().ok_or("it is not a JSON object")?;
    match (server, goal) {
        (Some(server), Goal::Install) => add_server(&settings, server)?,
        (Some(_), Goal::Remove) => remove_server(&settings)?,
        (None, _) => {}
    }
    if !hooks.is_empty() {
        set_hooks(&settings, if goal == Goal::Install { hooks } else { &[] }, agent)?;
    }
    let edited = root.to_string();
    let is_bare = edited != source && edited.split_whitespace().collect::<String>() == "{}";
    Ok(if is_bare { "{}\n".into() } else { edited })
}

/// Whatever else the user has put in the entry stays.
fn add_server(settings: &CstObject, server: &Value) -> Result<(), String> {
    let entry = object(&object(settings, "mcpServers")?, SERVER)?;
    for (key, value) in server.as_object().into_iter().flatten() {
        match property(&entry, key)? {
            Some(present)
                if present.value().and_then(|node| node.to_serde_value()).as_ref() == Some(value) => {}
            Some(present) => present.set_value(input(value)),
            None => drop(entry.append(key, input(value))),
        }
    }
    Ok(())
}

fn remove_server(settings: &CstObject) -> Result<(), String> {
    if let Some(list) = property(settings, "mcpServers")?
        && let Some(servers) = list.object_value()
        && let Some(entry) = property(&servers, SERVER)?
    {
        entry.remove();
        remove_if_empty(list);
    }
    Ok(())
}

/// Leaves exactly `wanted` of our hooks. One that is right already stays where it is, since Codex
/// remembers its trust in a hook by position.
fn set_hooks(settings: &CstObject, wanted: &[(&str, Value)], agent: Agent) -> Result<(), String> {
    let mut missing: Vec<_> = wanted.iter().collect();
    let mut thinned = Vec::new();
    let all = property(settings, "hooks")?;
    for event in all.iter().filter_map(CstObjectProp::object_value).flat_map(|events| events.properties()) {
        let name = event.decoded_name().unwrap_or_default();
        for entry in event.array_value().iter().flat_map(CstArray::elements) {
            let value = entry.to_serde_value();
            match missing.iter().position(|(on, hook)| *on == name && value.as_ref() == Some(hook)) {
                Some(at) => drop(missing.remove(at)),
                None if remove_ours(entry, agent) => thinned.push(event.clone()),
                None => {}
            }
        }
    }
    for (name, hook) in missing {
        let events = object(settings, "hooks")?;
        property(&events, name)?;
        events.array_value_or_create(name).ok_or(format!("\"{name}\" is not a list"))?.append(input(hook));
    }
    thinned.dedup_by_key(|event| event.decoded_name());
    let was_thinned = !thinned.is_empty();
    thinned.into_iter().chain(all.filter(|_| was_thinned)).for_each(remove_if_empty);
    Ok(())
}

/// An entry may hold the user's hooks beside ours. Returns whether it held any of ours.
fn remove_ours(entry: CstNode, agent: Agent) -> bool {
    let hooks = entry.as_object().and_then(|entry| entry.array_value("hooks")).map(|hooks| hooks.elements());
    let is_ours = |hook: &CstNode| {
        hook.to_serde_value()
            .is_some_and(|hook| hook["command"].as_str().is_some_and(|line| plan::is_our_hook(line, agent)))
    };
    let (ours, others): (Vec<_>, Vec<_>) = hooks.into_iter().flatten().partition(is_ours);
    let had_any = !ours.is_empty();
    if had_any && others.is_empty() {
        entry.remove();
    } else {
        ours.into_iter().for_each(CstNode::remove);
    }
    had_any
}

fn remove_if_empty(property: CstObjectProp) {
    let is_blank = |node: &CstNode| node.is_token() || node.is_whitespace() || node.is_newline();
    if property.value().is_some_and(|value| value.children().iter().all(is_blank)) {
        property.remove();
    }
}

/// Of a key that is there twice, an agent reads the last and an edit would change the first.
fn property(object: &CstObject, name: &str) -> Result<Option<CstObjectProp>, String> {
    let mut found =
        object.properties().into_iter().filter(|other| other.decoded_name().as_deref() == Some(name));
    let first = found.next();
    found.next().map_or(Ok(first), |_| Err(format!("\"{name}\" is there twice")))
}

fn object(parent: &CstObject, name: &str) -> Result<CstObject, String> {
    property(parent, name)?;
    parent.object_value_or_create(name).ok_or(format!("\"{name}\" is not an object"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
