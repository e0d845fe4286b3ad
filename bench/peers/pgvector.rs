//! A reference measurement: pgvector's HNSW index with default options, in a temporary PostgreSQL server,
//! queried with `psql`.

use std::fmt::Write as _;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::bench_server::{Latency, Measurement};
use crate::report::Report;
use crate::workload::{ANSWER_BYTES, EncodedQuestion, Workload, generate_answer, parse_entry_number};

/// The user to run as when the caller is root, because PostgreSQL does not run as root.
const NOBODY_UID: u32 = 65534;

/// Selects the CPU time of the session's backend process, in nanoseconds.
const CPU_TIME_QUERY: &str = "SELECT 'cpu', split_part(pg_read_file('/proc/self/schedstat'), ' ', 1);\n";

struct PostgresServer {
    bin_directory: PathBuf,
    directory: TempDir,
    owner_uid: u32,
}

impl PostgresServer {
    fn start(bin_directory: PathBuf) -> Self {
        let directory = TempDir::new().expect("a temporary directory can be created");
        let owner_uid = Some(directory.path().metadata().expect("the directory exists").uid())
            .filter(|&user| user != 0)
            .unwrap_or(NOBODY_UID);
        chown(directory.path(), Some(owner_uid), None).expect("the directory is writable");
        let postgres = Self { bin_directory, directory, owner_uid };
        postgres.run_program(
            "initdb",
            &["-D", "data", "-U", "bench", "--no-sync", "--encoding", "UTF8", "--locale", "C"],
        );
        let settings = "-c listen_addresses= -c shared_buffers=2GB -c maintenance_work_mem=2GB -c fsync=off \
            -c max_parallel_maintenance_workers=0";
        let options = format!("{settings} -k '{}'", postgres.directory.path().display());
        postgres.run_program("pg_ctl", &["-D", "data", "-l", "log", "-o", &options, "--wait", "start"]);
        postgres
    }

    fn build_process(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin_directory.join(program));
        command.current_dir(self.directory.path()).uid(self.owner_uid);
        command
    }

    fn run_program(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.build_process(program).args(arguments).output().expect("PostgreSQL's programs run");
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs a script in one session, and returns its cost and the lines that it printed.
    fn run_script(&self, script: &str, operation_count: usize) -> (Measurement, Vec<String>) {
        std::fs::write(
            self.directory.path().join("script.sql"),
            [CPU_TIME_QUERY, script, CPU_TIME_QUERY].concat(),
        )
        .expect("the directory is writable");
        let (socket, start) = (self.directory.path().to_string_lossy(), Instant::now());
        let arguments =
            ["-h", &socket, "-U", "bench", "-XqAt", "-v", "ON_ERROR_STOP=1", "-f", "script.sql", "postgres"];
        let output = self.run_program("psql", &arguments);
        let cpu_nanoseconds: Vec<f64> =
            output.lines().filter_map(|line| line.strip_prefix("cpu|")?.parse().ok()).collect();
        let cost = Measurement {
            operation_count,
            cpu_seconds: (cpu_nanoseconds[1] - cpu_nanoseconds[0]) / 1e9,
            wall_seconds: start.elapsed().as_secs_f64(),
        };
        (cost, output.lines().filter(|line| !line.starts_with("cpu|")).map(String::from).collect())
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        _ = self.build_process("pg_ctl").args(["-D", "data", "-m", "immediate", "stop"]).output();
    }
}

fn format_vector(question: &EncodedQuestion) -> String {
    format!("{:?}", question.iter_floats().collect::<Vec<_>>())
}

/// `prefix` is where PostgreSQL and pgvector are installed.
pub fn run_benchmark(prefix: &Path, workload: &Workload, report: &mut Report) {
    let Ok(bin_directory) = prefix.join("bin").canonicalize() else {
        let prefix = prefix.display();
        return eprintln!("pgvector is skipped, because {prefix} has no PostgreSQL");
    };
    let (postgres, questions) = (PostgresServer::start(bin_directory), workload.build_replica(0));
    let mut script = format!(
        "CREATE EXTENSION vector; CREATE TABLE cache (answer text, embedding vector({}));
        ALTER TABLE cache ALTER embedding SET STORAGE PLAIN; COPY cache FROM STDIN;\n",
        workload.dimension()
    );
    for (entry, question) in questions.iter().enumerate() {
        writeln!(script, "{}\t{}", generate_answer(entry), format_vector(question))
            .expect("writing to a String cannot fail");
    }
    postgres.run_script(&(script + "\\.\n"), questions.len());
    let create_index_script = "CREATE INDEX ON cache USING hnsw (embedding vector_ip_ops); SELECT pg_total_relation_size('cache');\n";
    let (cost, size) = postgres.run_script(create_index_script, questions.len());
    let bytes = size[0].parse::<usize>().expect("a size") / questions.len() - ANSWER_BYTES;
    report.print_cost(
        "pgvector CREATE INDEX, for each row",
        cost,
        None,
        &format!("{bytes} bytes an entry beyond its text"),
    );

    let (query_indices, queries) = (workload.find_answerable_queries(), workload.build_queries());
    for search_ef in [10, 40] {
        let mut script = format!(
            "SET hnsw.ef_search = {search_ef}; SET enable_seqscan = off;
            PREPARE nearest(vector) AS SELECT answer FROM cache ORDER BY embedding <#> $1 LIMIT 1;\n\\timing on\n"
        );
        script.extend(
            query_indices
                .iter()
                .map(|&query| format!("EXECUTE nearest('{}');\n", format_vector(&queries[query]))),
        );
        let (cost, lines) = postgres.run_script(&(script + "\\timing off\n"), query_indices.len());
        let (times, answers): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.starts_with("Time: "));
        let millis = times.iter().filter_map(|line| line.split(' ').nth(1)?.parse::<f64>().ok());
        let latency =
            Latency::from_samples(millis.map(|millis| Duration::from_secs_f64(millis / 1e3)).collect());
        let matches: Vec<_> = query_indices
            .iter()
            .copied()
            .zip(answers.iter().map(|line| Some(parse_entry_number(line.as_bytes()))))
            .collect();
        let recall = crate::recall::format_recall(workload, &matches);
        report.print_cost(
            &format!("pgvector search, ef {search_ef}, not pipelined"),
            cost,
            Some(latency),
            &recall,
        );
    }
}
