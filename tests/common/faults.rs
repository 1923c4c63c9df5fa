//! Real errors from real system calls, at a named point: the program stops there, strace takes it over,
//! and the first of each of some calls then fails.

use std::fs;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Instance, signal, until};

/// An error, and the calls that can really give it.
pub type Fault = (&'static str, &'static str);

pub const FAULTS: [Fault; 4] = [
    ("EMFILE", "?open,openat,pipe2,socket,socketpair,accept4,pidfd_open,timerfd_create,memfd_create"),
    ("EIO", "pread64,pwrite64,fsync,fdatasync,?unlink,unlinkat"),
    ("ENOSPC", "pwrite64,fsync,fdatasync,?rename,renameat,renameat2"),
    ("ENOMEM", "?open,openat,sendto,writev,recvfrom,connect,pidfd_open,?clone,clone3"),
];

impl Instance {
    /// Runs `scenario`, which is to arm a point with `stop` and to reach it. Returns whether a call failed.
    pub fn with_fault(&self, fault: Fault, scenario: impl FnOnce()) -> bool {
        let mut strace = std::thread::scope(|scope| {
            let strace = scope.spawn(|| self.inject(fault));
            scenario();
            strace.join().unwrap()
        });
        // It may have ended with its program.
        let _ = kill_process(Pid::from_child(&strace), Signal::TERM);
        strace.wait().unwrap();
        let trace = fs::read_to_string(self.path("trace")).unwrap();
        ["trace", "state/crash/stopped"].iter().for_each(|name| fs::remove_file(self.path(name)).unwrap());
        trace.contains("(INJECTED)")
    }

    fn inject(&self, (error, calls): Fault) -> Child {
        let pid = self.await_stopped_program();
        let mut strace = self.program("strace");
        strace.args(["-qq", "-b", "execve", "-o", "trace", "-p", &pid.to_string()]);
        strace.args([format!("--trace={calls}"), format!("--inject={calls}:error={error}:when=1")]);
        let strace = strace.stderr(Stdio::null()).spawn().expect("this test needs strace");
        until("strace has it", || {
            fs::read_to_string(self.path("trace")).ok().filter(|trace| trace.contains("stopped by"))
        });
        signal(pid, Signal::CONT);
        strace
    }
}
