//! Measures the CPU time, throughput and latency of commands on a server.

use std::time::{Duration, Instant};

use redis::{Cmd, Connection, FromRedisValue, InfoDict, Value, cmd};

use crate::support::{Server, ServerKind};

/// The number of commands in one pipelined batch.
const PIPELINE_DEPTH: usize = 64;

/// A Redis 8 server with one connection.
pub struct BenchServer {
    connection: Connection,
    _server: Server,
}

/// The time that a number of operations took.
#[derive(Clone, Copy, Default)]
pub struct Measurement {
    pub operation_count: usize,
    /// User and system time, over all of the server's threads.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
}

impl Measurement {
    pub fn get_cpu_micros(self) -> f64 {
        self.cpu_seconds * 1e6 / self.operation_count as f64
    }

    pub fn get_throughput(self) -> f64 {
        self.operation_count as f64 / self.wall_seconds
    }

    pub fn with_operation_count(self, operation_count: usize) -> Self {
        Self { operation_count, ..self }
    }

    pub fn find_median(mut costs: Vec<Self>) -> Self {
        costs.sort_by(|a, b| a.get_cpu_micros().total_cmp(&b.get_cpu_micros()));
        costs[costs.len() / 2]
    }
}

impl std::ops::Add for Measurement {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            operation_count: self.operation_count + other.operation_count,
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            wall_seconds: self.wall_seconds + other.wall_seconds,
        }
    }
}

/// Percentiles of the round-trip time without pipelining, in microseconds.
#[derive(Clone, Copy)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

impl Latency {
    pub fn from_samples(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let [p50, p99] = [50, 99].map(|percentile| times[times.len() * percentile / 100].as_secs_f64() * 1e6);
        Self { p50, p99 }
    }
}

impl BenchServer {
    pub fn start() -> Self {
        let server = Server::start(ServerKind::Redis8);
        let connection = server.connect().0;
        // Loading a million vector set entries can exceed the default timeout.
        connection.set_read_timeout(None).expect("the socket is open");
        Self { connection, _server: server }
    }

    pub fn run_command<T: FromRedisValue>(&mut self, command: &Cmd) -> T {
        command.query(&mut self.connection).unwrap_or_else(|error| panic!("command failed: {error}"))
    }

    pub fn get_info_fields<T: FromRedisValue, const N: usize>(
        &mut self,
        section: &str,
        fields: [&str; N],
    ) -> [T; N] {
        let info: InfoDict = self.run_command(cmd("INFO").arg(section));
        fields.map(|field| info.get(field).unwrap_or_else(|| panic!("INFO has no {field}")))
    }

    fn get_cpu_seconds(&mut self) -> f64 {
        self.get_info_fields::<f64, 2>("cpu", ["used_cpu_sys", "used_cpu_user"]).iter().sum()
    }

    /// Returns the server's allocated bytes, excluding client buffers.
    pub fn memory_usage(&mut self) -> f64 {
        let [used_bytes, client_bytes] =
            self.get_info_fields::<f64, 2>("memory", ["used_memory", "mem_clients_normal"]);
        used_bytes - client_bytes
    }

    /// Pipelines `commands`, and returns their cost and replies. Panics on an error reply.
    pub fn measure_pipeline(&mut self, commands: impl IntoIterator<Item = Cmd>) -> (Measurement, Vec<Value>) {
        let packed: Vec<Vec<u8>> = commands.into_iter().map(|command| command.get_packed_command()).collect();
        let batches: Vec<_> =
            packed.chunks(PIPELINE_DEPTH).map(|batch| (batch.concat(), batch.len())).collect();
        let mut replies = Vec::with_capacity(packed.len());
        let (cpu_seconds, start) = (self.get_cpu_seconds(), Instant::now());
        for (bytes, count) in &batches {
            let received = redis::ConnectionLike::req_packed_commands(&mut self.connection, bytes, 0, *count);
            replies.extend(received.expect("the server replies"));
        }
        let wall_seconds = start.elapsed().as_secs_f64();
        if let Some(Value::ServerError(error)) =
            replies.iter().find(|reply| matches!(reply, Value::ServerError(_)))
        {
            panic!("command failed: {error}");
        }
        (
            Measurement {
                operation_count: replies.len(),
                cpu_seconds: self.get_cpu_seconds() - cpu_seconds,
                wall_seconds,
            },
            replies,
        )
    }

    /// Like `measure_pipeline`, but also waits for the resulting background work and includes its CPU time.
    pub fn measure_until_idle(
        &mut self,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> (Measurement, Vec<Value>) {
        const POLL_INTERVAL: Duration = Duration::from_millis(250);
        let (mut cost, replies) = self.measure_pipeline(commands);
        let mut previous_cpu_seconds = self.get_cpu_seconds();
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let interval_cpu_seconds = self.get_cpu_seconds() - previous_cpu_seconds;
            // An idle server uses less than 1% of a core.
            if interval_cpu_seconds < POLL_INTERVAL.as_secs_f64() / 100.0 {
                return (cost, replies);
            }
            (previous_cpu_seconds, cost.cpu_seconds) =
                (previous_cpu_seconds + interval_cpu_seconds, cost.cpu_seconds + interval_cpu_seconds);
        }
    }

    pub fn measure_latency(&mut self, commands: impl IntoIterator<Item = Cmd>) -> Latency {
        let measure_round_trip = |command: Cmd| {
            let start = Instant::now();
            self.run_command::<Value>(&command);
            start.elapsed()
        };
        Latency::from_samples(commands.into_iter().map(measure_round_trip).collect())
    }
}
