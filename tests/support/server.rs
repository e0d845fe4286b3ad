//! Runs a server process with the module loaded.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Client, wait_until};

/// A supported server product and major version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    Redis7,
    Redis8,
    Valkey9,
}

impl ServerKind {
    /// Returns the path where `make servers` installs the executable `name`. Valkey also uses the Redis
    /// names.
    pub fn find_executable(self, name: &str) -> PathBuf {
        let directory_name = format!("{self:?}").to_lowercase();
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(".local").join(directory_name).join("bin").join(name);
        assert!(path.exists(), "{} is missing: run `make servers`", path.display());
        path
    }
}

/// A server on a loopback port, with a temporary data directory. It is killed when dropped.
pub struct Server {
    pub port: u16,
    server_kind: ServerKind,
    options: Vec<String>,
    directory: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn start(server_kind: ServerKind) -> Self {
        Self::start_with_options(server_kind, "")
    }

    /// Starts a server with command-line `options`, such as `--appendonly yes`.
    pub fn start_with_options(server_kind: ServerKind, options: &str) -> Self {
        let mut server = Self::new(server_kind, options);
        server.restart();
        server
    }

    /// Creates the data directory without starting the process. Call `restart` to start it.
    pub fn new(server_kind: ServerKind, options: &str) -> Self {
        let options = shlex::split(options).expect("quotes are balanced");
        Self {
            port: find_free_port(),
            server_kind,
            options,
            directory: TempDir::new().unwrap(),
            process: None,
        }
    }

    /// Starts a replica of `primary`, and waits for its initial synchronization.
    pub fn start_replica(primary: &Self, options: &str) -> Self {
        let replica = Self::start_with_options(
            primary.server_kind,
            &format!("--replicaof 127.0.0.1 {} {options}", primary.port),
        );
        let mut client = replica.connect();
        wait_until("the replica is in sync", || client.get_server_field("master_link_status") == "up");
        replica
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.port, 2).expect("the server accepts connections")
    }

    pub fn connect_resp3(&self) -> Client {
        Client::connect(self.port, 3).expect("the server accepts connections")
    }

    pub fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.get_directory().join("log")).unwrap_or_default()).into_owned()
    }

    /// Stops the process with SIGKILL, if it is running.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Kills the process if it is running, and starts a new one in the same data directory.
    pub fn restart(&mut self) {
        assert!(self.try_restart(), "the server did not start");
    }

    pub fn try_restart(&mut self) -> bool {
        self.kill();
        while !self.spawn_process() {
            // Another test may have taken the port since it was picked.
            if !self.read_log().contains("Address already in use") {
                return false;
            }
            self.port = find_free_port();
        }
        true
    }

    /// Returns true when the process accepts commands, or false if it exits first.
    fn spawn_process(&mut self) -> bool {
        let log = File::create(self.get_directory().join("log")).unwrap();
        let mut command = Command::new(self.server_kind.find_executable("redis-server"));
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""]);
        command.args(["--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"]);
        if self.options.iter().any(|option| option == "--cluster-enabled") {
            command.args(["--cluster-port", &find_free_port().to_string()]);
        }
        command.arg("--loadmodule").arg(&*MODULE_PATH).args(&self.options);
        command.current_dir(self.get_directory()).stdout(log.try_clone().unwrap()).stderr(log);
        let process = self.process.insert(command.spawn().expect("the server can be run"));
        let (mut has_exited, pid) = (false, process.id().to_string());
        wait_until("the server is ready or has exited", || {
            has_exited = process.try_wait().unwrap().is_some();
            let is_ready = |mut client: Client| {
                client.try_run_command("PING").is_ok() && client.get_server_field("process_id") == pid
            };
            has_exited || Client::connect(self.port, 2).is_ok_and(is_ready)
        });
        !has_exited
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.read_log();
            eprintln!(
                "--- {:?} on port {} ---\n{}",
                self.server_kind,
                self.port,
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}

/// The module that Cargo built for this test or benchmark. The layout of Cargo's build directory is not stable,
/// so the path comes from its JSON messages. The target is already built, so nothing is compiled.
static MODULE_PATH: LazyLock<PathBuf> = LazyLock::new(|| {
    let target_name = env!("CARGO_CRATE_NAME");
    let target_kind = if target_name == "server" { "--test" } else { "--bench" };
    let profile = if cfg!(debug_assertions) { "test" } else { "bench" };
    let output = Command::new(env!("CARGO"))
        .args(["build", "--message-format=json", "--profile", profile, target_kind, target_name])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo can be run");
    let file_name = format!("libsemcache{}", std::env::consts::DLL_SUFFIX);
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flat_map(|message| message.unwrap()["filenames"].as_array().cloned().unwrap_or_default())
        .filter_map(|path| path.as_str().map(PathBuf::from))
        .find(|path| path.ends_with(&file_name))
        .unwrap_or_else(|| panic!("cargo built no {file_name}: {}", String::from_utf8_lossy(&output.stderr)))
});

/// Returns a port below the ephemeral range, so that no outgoing connection takes it during a restart.
fn find_free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000));
    ports.take(1000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a port is free")
}
