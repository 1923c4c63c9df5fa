fn main() -> std::process::ExitCode {
    bgctl::keeper::main().into()
}
