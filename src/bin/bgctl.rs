fn main() -> std::process::ExitCode {
    bgctl::cli::main().into()
}
