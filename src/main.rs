fn main() -> anyhow::Result<std::process::ExitCode> {
    etcd_warden::cli::run()
}
