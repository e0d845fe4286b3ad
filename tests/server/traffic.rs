//! Seeded support traffic: many wordings of a few topics, too dissimilar for the threshold.

use fastrand::Rng;

use crate::support::{Client, Reply, format_values, generate_vector};

pub const TOPIC_COUNT: u64 = 6;
const DIMENSION: usize = 64;
const WORDS: &str = "account address message option detail setting service chapter question number list page form \
    letter note report record table picture story lesson garden window kitchen office market journey weather \
    history music river island bridge bottle basket candle pencil mirror blanket ladder";

/// Returns the vector of `topic`. The seed is scrambled, because adjacent seeds give correlated vectors.
pub fn generate_center(topic: u64) -> Vec<f32> {
    generate_vector(topic.wrapping_mul(0x9e37_79b9_7f4a_7c15), DIMENSION)
}

/// One wording of a topic. Two wordings of one topic score about 0.83, and those of different topics about 0.
#[derive(Clone)]
pub struct Wording {
    pub topic: u64,
    pub text: String,
    pub vector: Vec<f32>,
}

impl Wording {
    pub fn generate(topic: u64, rng: &mut Rng) -> Self {
        let mut words: Vec<&str> = WORDS.split_whitespace().collect();
        rng.shuffle(&mut words);
        let text = format!("the {} of the {} with a {} near the {}", words[0], words[1], words[2], words[3]);
        let add_noise = |component: f32| component + 0.45 * (rng.f32() - 0.5);
        Self { topic, text, vector: generate_center(topic).into_iter().map(add_noise).collect() }
    }

    /// Returns the question and its vector as arguments.
    pub fn format_query(&self) -> String {
        format!("'{}' {}", self.text, format_values(&self.vector))
    }

    /// Returns a PUT to the cache `c` whose answer is `answer`.
    pub fn format_put(&self, answer: &str, options: &str) -> String {
        format!("put c '{}' {answer} {} {options}", self.text, format_values(&self.vector))
    }
}

/// The outcomes of some lookups.
#[derive(Debug, Default)]
pub struct HitCounts {
    pub right: usize,
    pub wrong: usize,
}

/// A client that sends traffic to the cache `c`.
pub struct TrafficSource {
    pub client: Client,
    pub rng: Rng,
}

impl TrafficSource {
    pub fn new(mut client: Client) -> Self {
        client.run_command("config c personal allow ttl 0 live-ttl 0");
        Self { client, rng: Rng::with_seed(1) }
    }

    pub fn generate_wording(&mut self, topic: u64) -> Wording {
        Wording::generate(topic, &mut self.rng)
    }

    pub fn look_up(&mut self, wording: &Wording, options: &str) -> Reply {
        self.client.run_command(&format!("get c {} WITHINFO {options}", wording.format_query()))
    }

    /// Sends `count` lookups of random topics, and stores each miss. `describe_topic` returns the right answer and
    /// the options of the PUT.
    pub fn send_lookups(
        &mut self,
        count: usize,
        mut describe_topic: impl FnMut(u64) -> (String, String),
    ) -> HitCounts {
        let mut counts = HitCounts::default();
        for _ in 0..count {
            let topic = self.rng.u64(..TOPIC_COUNT);
            let (wording, (answer, options)) = (self.generate_wording(topic), describe_topic(topic));
            let reply = self.look_up(&wording, "");
            match reply.find_field("answer") {
                Some(served) if served == &*answer => counts.right += 1,
                Some(_) => counts.wrong += 1,
                None => {
                    let ticket = reply.get_field("ticket").to_text();
                    self.client
                        .run_command(&wording.format_put(&answer, &format!("{options} TICKET {ticket}")));
                }
            }
        }
        counts
    }

    /// Sends `count` lookups whose misses are stored with the answer `a<topic>` in the group `g<topic>`.
    pub fn send_grouped_lookups(&mut self, count: usize) -> HitCounts {
        self.send_lookups(count, |topic| (format!("a{topic}"), format!("GROUP g{topic}")))
    }

    /// Returns a new wording of `topic` for which EXPLAIN reports `reason`, or a hit if that is `None`.
    pub fn find_wording(&mut self, topic: u64, reason: Option<&str>) -> Wording {
        for _ in 0..2000 {
            let wording = self.generate_wording(topic);
            let actual =
                self.client.run_command(&format!("explain c {}", wording.format_query())).get_field("reason");
            if reason.map_or(actual.is_nil(), |reason| actual == reason) {
                return wording;
            }
        }
        panic!("no wording of topic {topic} has the reason {reason:?}");
    }
}
