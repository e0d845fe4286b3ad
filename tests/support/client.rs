//! A client that takes commands in redis-cli syntax, and accessors for its replies.

use std::time::Duration;

use redis::{Cmd, Connection, RedisError, RedisResult, Value};

/// A blocking connection. Methods without a `try_` prefix panic on an error reply.
pub struct Client(pub Connection);

/// A RESP value. The conversion methods panic if it has another type.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply(pub Value);

/// Parses `line` with shell quoting. Each `?` is replaced by the next of `binary_arguments`. A lowercase
/// command name is short for that `SEMCACHE.` command.
fn parse_command(line: &str, binary_arguments: &[&[u8]]) -> Cmd {
    let (words, mut binary_arguments) =
        (shlex::split(line).expect("quotes are balanced"), binary_arguments.iter());
    let is_module_command = words[0].bytes().all(|byte| byte.is_ascii_lowercase());
    let mut command =
        redis::cmd(&if is_module_command { format!("SEMCACHE.{}", words[0]) } else { words[0].clone() });
    for word in &words[1..] {
        command.arg(if word == "?" {
            binary_arguments.next().expect("binary_arguments has an item for each ?")
        } else {
            word.as_bytes()
        });
    }
    command
}

fn format_error(error: &RedisError) -> String {
    error
        .code()
        .map_or_else(|| error.to_string(), |code| format!("{code} {}", error.detail().unwrap_or_default()))
}

impl Client {
    pub fn connect(port: u16, protocol: u8) -> RedisResult<Self> {
        let connection = redis::Client::open(format!("redis://127.0.0.1:{port}/?protocol=resp{protocol}"))?
            .get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(300)))?;
        Ok(Self(connection))
    }

    pub fn try_run_with_bytes(&mut self, line: &str, binary_arguments: &[&[u8]]) -> Result<Reply, String> {
        self.send_command(line, binary_arguments);
        self.try_receive_reply()
    }

    pub fn try_run_command(&mut self, line: &str) -> Result<Reply, String> {
        self.try_run_with_bytes(line, &[])
    }

    #[track_caller]
    pub fn run_with_bytes(&mut self, line: &str, binary_arguments: &[&[u8]]) -> Reply {
        match self.try_run_with_bytes(line, binary_arguments) {
            Ok(reply) => reply,
            Err(error) => panic!("{line:.200}: {error}"),
        }
    }

    #[track_caller]
    pub fn run_command(&mut self, line: &str) -> Reply {
        self.run_with_bytes(line, &[])
    }

    /// Runs `line`, which must fail, and returns the error message.
    #[track_caller]
    pub fn expect_error(&mut self, line: &str) -> String {
        self.try_run_command(line).expect_err(line)
    }

    /// Sends a command without reading the reply. A write error surfaces when the reply is read.
    pub fn send_command(&mut self, line: &str, binary_arguments: &[&[u8]]) {
        _ = self.0.send_packed_command(&parse_command(line, binary_arguments).get_packed_command());
    }

    pub fn try_receive_reply(&mut self) -> Result<Reply, String> {
        self.0.recv_response().and_then(Value::extract_error).map(Reply).map_err(|error| format_error(&error))
    }

    #[track_caller]
    pub fn receive_reply(&mut self) -> Reply {
        self.try_receive_reply().expect("expected a non-error reply")
    }

    /// Runs `lines` in pipelined batches, and returns their replies.
    #[track_caller]
    pub fn run_pipeline(&mut self, lines: impl IntoIterator<Item = String>) -> Vec<Reply> {
        let (lines, mut replies) = (Vec::from_iter(lines), Vec::new());
        for batch in lines.chunks(200) {
            let packed: Vec<u8> =
                batch.iter().flat_map(|line| parse_command(line, &[]).get_packed_command()).collect();
            self.0.send_packed_command(&packed).expect("the pipeline is sent");
            replies.extend(batch.iter().map(|_| self.receive_reply()));
        }
        replies
    }

    /// Returns `field` from the server's INFO, or an empty string if it is absent.
    pub fn get_server_field(&mut self, field: &str) -> String {
        let info = self.run_command("INFO everything").to_text();
        info.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap_or_default()
            .to_owned()
    }

    /// Returns the integer `field` from the server's INFO.
    #[track_caller]
    pub fn get_server_count(&mut self, field: &str) -> i64 {
        self.get_server_field(field).parse().expect(field)
    }

    /// Returns the integer `field` from SEMCACHE.INFO for `key`.
    #[track_caller]
    pub fn get_cache_count(&mut self, key: &str, field: &str) -> i64 {
        self.run_command(&format!("info {key}")).get_field(field).as_int()
    }

    /// Returns all entries of a full SEMCACHE.SCAN iteration with `options`.
    pub fn scan_entries(&mut self, key: &str, options: &str) -> Vec<Reply> {
        let (mut cursor, mut entries) = ("0".to_owned(), Vec::new());
        loop {
            let page = self.run_command(&format!("scan {key} {cursor} {options}")).to_items();
            entries.extend(page[1].to_items());
            cursor = page[0].to_text();
            if cursor == "0" {
                return entries;
            }
        }
    }

    pub fn subscribe_pattern(mut self, pattern: &str) -> Subscriber {
        self.run_with_bytes("PSUBSCRIBE ?", &[pattern.as_bytes()]);
        Subscriber(self)
    }
}

/// A connection in Pub/Sub mode.
pub struct Subscriber(Client);

impl Subscriber {
    /// Blocks until the next message, and returns its payload.
    pub fn receive_message(&mut self) -> String {
        self.0.receive_reply().to_items()[3].to_text()
    }

    /// Returns the payloads of all messages that have been published and not yet received.
    pub fn drain_messages(&mut self) -> Vec<String> {
        self.0.send_command("PING", &[]);
        std::iter::from_fn(|| self.0.receive_reply().to_items().get(3).map(Reply::to_text)).collect()
    }
}

impl Reply {
    pub fn is_nil(&self) -> bool {
        self.0 == Value::Nil
    }

    #[track_caller]
    pub fn as_int(&self) -> i64 {
        let Value::Int(integer) = self.0 else { panic!("expected an integer, got {self:?}") };
        integer
    }

    #[track_caller]
    pub fn as_float(&self) -> f64 {
        redis::from_redis_value_ref(&self.0).expect("expected a number")
    }

    #[track_caller]
    pub fn to_bytes(&self) -> Vec<u8> {
        let Value::BulkString(bytes) = &self.0 else { panic!("expected a bulk string, got {self:?}") };
        bytes.clone()
    }

    #[track_caller]
    pub fn to_text(&self) -> String {
        redis::from_redis_value_ref(&self.0).expect("expected a string")
    }

    /// Returns the items of an array, or the alternating names and values of a map.
    #[track_caller]
    pub fn to_items(&self) -> Vec<Self> {
        match &self.0 {
            Value::Array(items) | Value::Set(items) => items.iter().cloned().map(Self).collect(),
            Value::Map(pairs) => {
                pairs.iter().cloned().flat_map(|(name, value)| [Self(name), Self(value)]).collect()
            }
            _ => panic!("expected an array or map, got {self:?}"),
        }
    }

    pub fn to_texts(&self) -> Vec<String> {
        self.to_items().iter().map(Self::to_text).collect()
    }

    pub fn find_field(&self, field: &str) -> Option<Self> {
        self.to_items().chunks(2).find(|pair| pair[0] == field).map(|pair| pair[1].clone())
    }

    #[track_caller]
    pub fn get_field(&self, field: &str) -> Self {
        let Some(value) = self.find_field(field) else { panic!("field {field} is missing from {self:?}") };
        value
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, expected: &&str) -> bool {
        !self.is_nil()
            && redis::from_redis_value_ref::<String>(&self.0).is_ok_and(|actual| actual == *expected)
    }
}
