//! Named points at which a test kills a program. They exist only in debug builds.

/// Acts if the state folder has `crash/NAME`, and removes that file. With 1 in it this process is
/// killed, with `stop` it is stopped, and with 0 it goes on. A larger number is counted down, so that
/// a test can pick a later passage.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::{env, fs, path::PathBuf};

    use nix::sys::signal::{SIGKILL, SIGSTOP, raise};
    let state = env::var_os("BGCTL_HOME").map(PathBuf::from).unwrap_or_default();
    let trigger = state.join("crash").join(name);
    let Ok(text) = fs::read_to_string(&trigger) else { return };
    match text.trim().parse::<u32>() {
        Ok(left) if left > 1 => drop(fs::write(&trigger, (left - 1).to_string())),
        _ if fs::remove_file(&trigger).is_err() => {}
        Ok(0) => {}
        _ => drop(raise(if text == "stop" { SIGSTOP } else { SIGKILL })),
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn point(_name: &str) {}
