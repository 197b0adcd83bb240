fn main() -> std::process::ExitCode {
    scabbard::main()
}
