//! Named points at which a test kills a program. They exist only in debug builds.

/// Kills this process if the state folder has `crash/NAME` holding 1, and removes that file.
/// A larger number is counted down, so that a test can pick a later passage.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::{env, fs, path::PathBuf};
    let state = env::var_os("BGCTL_HOME").map(PathBuf::from).unwrap_or_default();
    let trigger = state.join("crash").join(name);
    let Ok(text) = fs::read_to_string(&trigger) else { return };
    match text.trim().parse::<u32>() {
        Ok(left) if left > 1 => drop(fs::write(&trigger, (left - 1).to_string())),
        _ if fs::remove_file(&trigger).is_ok() => {
            let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
        }
        _ => {}
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn point(_name: &str) {}
