fn main() -> std::process::ExitCode {
    bgctl::daemon::main()
}
