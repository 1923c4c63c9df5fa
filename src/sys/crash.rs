//! Named points at which a test kills a program, or makes its next I/O fail. They exist only in debug builds.

/// Acts if the state folder has `crash/NAME`, and removes that file. With 1 in it this process is
/// killed, and with 0 it goes on. A larger number is counted down, so that a test can pick a later
/// passage. With `stop` after the number it is not killed, but writes its pid to `crash/stopped` and stops.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::path::PathBuf;
    use std::{env, fs, process};

    use nix::sys::signal::{SIGKILL, SIGSTOP, raise};
    let folder = env::var_os("BGCTL_HOME").map(PathBuf::from).unwrap_or_default().join("crash");
    let trigger = folder.join(name);
    // With a call that no test makes fail, so that an error is left for the code under test.
    if rustix::fs::access(&trigger, rustix::fs::Access::EXISTS).is_err() {
        return;
    }
    let text = fs::read_to_string(&trigger).unwrap_or_default();
    let (count, action) = text.split_once(' ').unwrap_or((&text, ""));
    match count.parse::<u32>() {
        Ok(left @ 2..) => drop(fs::write(&trigger, format!("{} {action}", left - 1))),
        Err(_) => {}
        _ if fs::remove_file(&trigger).is_err() => {}
        Ok(0) => {}
        Ok(_) if action == "stop" => {
            let _ = fs::write(folder.join("stopped"), format!("{}\n", process::id()));
            let _ = raise(SIGSTOP);
        }
        Ok(_) => drop(raise(SIGKILL)),
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn point(_name: &str) {}
