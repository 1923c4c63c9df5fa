//! The `gpus` setting.

use serde::{Deserialize, Deserializer, de};

const FORM: &str = "write gpus as a list of indexes or UUIDs from nvidia-smi -L, as in [\"0\", \"1\"]";

/// Each as `CUDA_VISIBLE_DEVICES` would name it.
pub fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let toml::Value::Array(values) = toml::Value::deserialize(deserializer)? else {
        return Err(de::Error::custom(FORM));
    };
    let mut names = Vec::new();
    for value in values {
        let name = name(value).ok_or_else(|| de::Error::custom(FORM))?;
        if names.contains(&name) {
            return Err(de::Error::custom(format!("gpus names {name} twice; a task takes whole GPUs")));
        }
        names.push(name);
    }
    Ok(Some(names))
}

/// CUDA says nothing of a name that it cannot read, and hides that GPU and all after it.
fn name(value: toml::Value) -> Option<String> {
    let text = super::scalar(value).ok()?;
    let text = text.trim();
    if let Ok(index) = text.parse::<u32>() {
        return Some(index.to_string());
    }
    let rest = text.strip_prefix("GPU-").or(text.strip_prefix("MIG-")).filter(|rest| !rest.is_empty())?;
    rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-/".contains(&byte)).then(|| text.to_owned())
}
