//! The fuzz targets and their seed inputs. `fuzz/` runs the same targets under libFuzzer.

use std::cell::RefCell;

use fastrand::Rng;
use semcache::base::{Score, codec};
use semcache::cache::{
    Cache, Embedding, EntryId, FORMAT, Heat, LeaseOptions, LeaseTable, OperationContext, PutRequest, Query,
    Scope, ScopePair, Selector, SharedState, Ticket, TicketArgument, Timestamp,
};
use semcache::index::Vector;
use semcache::matching::Verdict;
use semcache::server::{
    CommandArguments, ConfigArguments, EvictColdArguments, FetchArguments, PutArguments,
    count_accepting_commands,
};
use semcache::text::{Question, contains_private_number};

pub struct FuzzTarget {
    pub name: &'static str,
    /// Takes any bytes, and must not panic.
    pub run: fn(&[u8]),
    /// Returns valid inputs for a fuzzer to mutate.
    pub create_seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [FuzzTarget; 5] = [
    FuzzTarget { name: "arguments", run: fuzz_arguments, create_seeds: create_argument_seeds },
    FuzzTarget { name: "text", run: fuzz_text, create_seeds: create_text_seeds },
    FuzzTarget { name: "ticket", run: fuzz_ticket, create_seeds: create_ticket_seeds },
    FuzzTarget { name: "snapshot", run: fuzz_snapshot, create_seeds: create_snapshot_seeds },
    FuzzTarget { name: "journal", run: fuzz_journal, create_seeds: create_journal_seeds },
];

/// Ends each frame in a snapshot or journal input.
const FRAME_TERMINATOR: &[u8] = b"\xfe\xed\xfa\xce";

thread_local!(static SHARED_STATE: RefCell<SharedState> = RefCell::new(SharedState::new(Rng::with_seed(1))));

/// Passes one argument per line to every command's parser, then applies the valid commands to a cache.
fn fuzz_arguments(input: &[u8]) {
    let arguments: Vec<&[u8]> = input.split(|&byte| byte == b'\n').collect();
    if count_accepting_commands(&arguments) == 0 {
        return;
    }
    with_operation(|operation| {
        let mut cache = create_cache(operation);
        if let Ok(config) = ConfigArguments::parse(&arguments) {
            _ = cache.configure(&config.changes, operation);
        }
        if let Ok(mut put) = PutArguments::parse(&arguments)
            && let Ok(request) = put.take_request(&cache)
        {
            _ = cache.put(&request, &mut LeaseTable::default(), operation);
            _ = cache.fetch(&request.query, LeaseOptions::default(), &mut LeaseTable::default(), operation);
        }
        if let Ok(mut fetch) = FetchArguments::parse(&arguments)
            && let Ok(query) = fetch.build_query(&cache)
        {
            let request = PutRequest { query, ..PutRequest::default() };
            _ = cache.put(&request, &mut LeaseTable::default(), operation);
            _ = cache.fetch(&request.query, fetch.lease_options, &mut LeaseTable::default(), operation);
        }
        match EvictColdArguments::parse(&arguments) {
            Ok(evict) => cache.evict_cold(evict.heat_limit, evict.count.unwrap_or(1), &evict.ids, operation),
            Err(_) => cache.evict_cold(None, 1, &[], operation),
        };
        cache.check_invariants().unwrap();
    });
}

/// Passes two questions, one per line, through the normalizer, the guards and the verifier.
fn fuzz_text(input: &[u8]) {
    contains_private_number(input);
    let input = String::from_utf8_lossy(input);
    let (stored, asked) = input.split_once('\n').unwrap_or((&input, "the opening hours"));
    let question = Question::new(asked);
    _ = (question.is_live(), question.is_about_own_records(), question.has_number());
    with_operation(|operation| {
        let mut cache = create_cache(operation);
        let request = PutRequest {
            query: create_query(stored, 0, 2),
            answer: b"a",
            is_shared: true,
            ..PutRequest::default()
        };
        _ = cache.put(&request, &mut LeaseTable::default(), operation);
        _ = cache.explain(&create_query(asked, 0, 2), 1, operation.now);
        let same = input.len().is_multiple_of(2);
        _ = cache.record_feedback(
            Verdict { is_same: same, asked, stored, score: Score(0.9), is_sampled: true },
            None,
            None,
            operation,
        );
        _ = cache.configure(&[(b"opposites", stored.as_bytes()), (b"names", asked.as_bytes())], operation);
        _ = cache.get(&create_query(asked, 0, 2), operation);
    });
}

/// Decodes `input` as a ticket, and as the body of a ticket with a valid checksum.
fn fuzz_ticket(input: &[u8]) {
    for encoded in [input.to_vec(), hex::encode(copy_with_checksum(input)).into_bytes()] {
        if let Some(ticket) = Ticket::decode(&encoded) {
            assert_eq!(Ticket::decode(ticket.encode().as_bytes()), Some(ticket));
            assert!(!LeaseTable::default().release_by_ticket(&ticket));
        }
    }
}

/// A snapshot that loads must give a working cache. Its checksums are valid, as a RESTORE payload's can be.
fn fuzz_snapshot(input: &[u8]) {
    with_operation(|operation| {
        if let Ok(cache) = Cache::load(FORMAT.into(), &mut split_frames(input).iter(), operation) {
            exercise_cache(cache, operation);
        }
    });
}

/// Journals that replay without an error must give a working cache.
fn fuzz_journal(input: &[u8]) {
    with_operation(|operation| {
        let mut cache = create_cache(operation);
        let is_replayed =
            split_frames(input).iter().all(|journal| cache.replay_journal(journal, operation).is_ok());
        if is_replayed && cache.exists() {
            exercise_cache(cache, operation);
        }
    });
}

/// Runs each kind of operation on `cache`, and checks its invariants before and after.
fn exercise_cache(mut cache: Cache, operation: &mut OperationContext) {
    cache.check_invariants().unwrap();
    let dimension = cache.get_summary().dimension.max(1);
    for topic in 0..4 {
        let (stored, asked) = (format!("topic {topic}"), format!("the topic {topic}"));
        let request = PutRequest {
            query: create_query(&stored, topic, dimension),
            answer: b"a",
            group: (topic > 1).then_some(b"g"),
            ticket: TicketArgument::Ticket(cache.issue_ticket()),
            ..PutRequest::default()
        };
        _ = cache.fetch(
            &create_query(&asked, topic, dimension),
            LeaseOptions::default(),
            &mut LeaseTable::default(),
            operation,
        );
        _ = cache.put(&request, &mut LeaseTable::default(), operation);
        let verdict = Verdict {
            is_same: topic == 0,
            asked: &asked,
            stored: &stored,
            score: Score(0.9),
            is_sampled: true,
        };
        _ = cache.record_feedback(verdict, None, None, operation);
        cache.offer_pairs(1, operation);
    }
    for (slot, _) in cache.list_top_entries(10, operation.now) {
        _ = cache.get_record(slot, operation.now);
    }
    cache.invalidate(Selector { question: Some("topic 1"), ..Selector::default() }, None, operation).unwrap();
    cache.evict_cold(Some(Heat(52.0)), 3, &[], operation);
    cache.run_maintenance(true, operation);
    cache.check_invariants().unwrap();
    cache.copy(operation).unwrap();
    cache.invalidate_all(operation);
    cache.run_maintenance(true, operation);
}

fn create_argument_seeds() -> Vec<Vec<u8>> {
    encode_lines(&[
        "question|answer|VALUES|2|1|0.5|EMBEDDER|e|SCOPE|a|b|USER|u|TAG|t|PXAT|99|NX|COST|5|TICKET|now",
        "question|FP32|abcdefgh|THRESHOLD|0.9|LEASE|10|WAIT|5",
        "BELOW|55|COUNT|3|ID|7",
        "ttl|5|heat-decay|0.5|max-memory|1mb|require-scope|a,b|ttl-jitter|1|heat-period|1",
        "SAME|a|b|0.9|SAMPLED",
    ])
}

fn create_text_seeds() -> Vec<Vec<u8>> {
    encode_lines(&[
        "Can't I move $1,500.50 from savings to checking by Dec 25th at 2pm?|Where is my order #48201937, a@b.co?",
        "從台北飛東京一萬五千元，不能退嗎？|１０月３号 iPhone 15 Pro 还有货吗 👍 é²",
    ])
}

fn create_ticket_seeds() -> Vec<Vec<u8>> {
    let encoded =
        with_operation(|operation| create_seed_cache(operation).issue_archive_ticket(EntryId(7)).encode());
    let body = codec::verify_checksum(&hex::decode(&encoded).unwrap()).unwrap().to_vec();
    vec![encoded.into_bytes(), body]
}

fn create_snapshot_seeds() -> Vec<Vec<u8>> {
    let mut seed = Vec::new();
    with_operation(|operation| {
        create_seed_cache(operation).save(operation.now, |frame| append_frame(&mut seed, frame))
    });
    vec![seed]
}

fn create_journal_seeds() -> Vec<Vec<u8>> {
    let mut seed = Vec::new();
    with_operation(|operation| {
        create_seed_cache(operation);
        append_frame(&mut seed, &operation.take_journal().unwrap());
    });
    vec![seed]
}

/// Returns a cache with settings, entries, groups, labels, evictions, an invalidation and a verdict.
fn create_seed_cache(operation: &mut OperationContext) -> Cache {
    let mut cache = create_cache(operation);
    cache.configure(&[(b"max-entries", b"9"), (b"names", b"Pro, Max")], operation).unwrap();
    for topic in 0..12 {
        let question = format!("topic {topic}");
        // Odd topics have a USER scope.
        let scope = Scope::new(&mut [ScopePair { name: None, value: b"u" }][..topic as usize % 2]).unwrap();
        let request = PutRequest {
            query: Query { scope, ..create_query(&question, topic, 4) },
            answer: b"a",
            tags: vec![b"t"],
            group: (topic % 3 > 0).then_some(b"g"),
            ticket: TicketArgument::Ticket(cache.issue_ticket()),
            ..PutRequest::default()
        };
        cache.put(&request, &mut LeaseTable::default(), operation).unwrap().unwrap();
    }
    cache.invalidate(Selector { question: Some("topic 7"), ..Selector::default() }, None, operation).unwrap();
    let verdict =
        Verdict { is_same: false, asked: "tea", stored: "coffee", score: Score(0.9), is_sampled: false };
    cache.record_feedback(verdict, None, None, operation).unwrap();
    cache
}

/// Runs `body` with a fixed clock and random seed, so that an input always gives the same result.
fn with_operation<T>(body: impl FnOnce(&mut OperationContext) -> T) -> T {
    SHARED_STATE.with_borrow_mut(|shared| {
        shared.rng.seed(1);
        body(&mut OperationContext::new(shared, || Timestamp(1 << 50)))
    })
}

fn create_cache(operation: &OperationContext) -> Cache {
    Cache::new(1, &operation.shared.defaults, operation.now)
}

/// Returns a query with a random vector that `vector_seed` determines.
fn create_query(question: &str, vector_seed: u64, dimension: usize) -> Query<'_> {
    let mut rng = Rng::with_seed(vector_seed);
    let components: Vec<f32> = (0..dimension).map(|_| rng.f32() - 0.5).collect();
    let embedding = Embedding { vector: Vector::from_floats(&components).unwrap(), embedder: None };
    Query { question: question.into(), embedding: Some(embedding), ..Query::default() }
}

/// Converts each of `seeds` to bytes, with a newline for each `|`.
fn encode_lines(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.replace('|', "\n").into_bytes()).collect()
}

fn copy_with_checksum(body: &[u8]) -> Vec<u8> {
    let mut frame = body.to_vec();
    codec::append_checksum(&mut frame);
    frame
}

/// Splits `input` at each `FRAME_TERMINATOR`, and appends a valid checksum to each frame.
fn split_frames(mut input: &[u8]) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    while let Some(end) = input.windows(FRAME_TERMINATOR.len()).position(|window| window == FRAME_TERMINATOR)
    {
        frames.push(copy_with_checksum(&input[..end]));
        input = &input[end + FRAME_TERMINATOR.len()..];
    }
    frames
}

/// The inverse of `split_frames`: appends `frame` to `input`, with a terminator instead of its checksum.
fn append_frame(input: &mut Vec<u8>, frame: &[u8]) {
    input.extend_from_slice(codec::verify_checksum(frame).unwrap());
    input.extend_from_slice(FRAME_TERMINATOR);
}
