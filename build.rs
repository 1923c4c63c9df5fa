//! Links the client and the keeper statically where the C library allows it. Both start once for
//! every command or task, and the dynamic loader would be a third of their time and most of a
//! keeper's memory. The daemon stays dynamic, since it looks up host names.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let native = env::var("TARGET") == env::var("HOST");
    let glibc = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu");
    let already_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|list| list.contains("crt-static"));
    if !native || !glibc || already_static || !has_static_libc() {
        return;
    }
    // rustc names these libraries as shared ones. Linker scripts found first redirect them.
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for library in ["c", "m", "gcc_s"] {
        let script = "GROUP(-l:libc.a -l:libm.a -l:libgcc_eh.a -l:libgcc.a)\n";
        fs::write(folder.join(format!("lib{library}.so")), script).expect("OUT_DIR is writable");
    }
    for program in ["bgctl", "bgctl-keeper"] {
        for argument in [&format!("-L{}", folder.display()), "-static", "-no-pie", "-Wl,-z,norelro"] {
            println!("cargo::rustc-link-arg-bin={program}={argument}");
        }
    }
}

fn has_static_libc() -> bool {
    let answer = Command::new("cc").arg("-print-file-name=libc.a").output();
    answer.is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_absolute())
}
