fn main() -> std::process::ExitCode {
    holdfs::cli::main()
}
