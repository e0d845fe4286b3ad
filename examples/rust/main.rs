//! The FETCH and PUT flow with the `redis` crate: `cargo run --example rust`.

use std::collections::HashMap;
use std::error::Error;

use redis::{Connection, Value, cmd, from_redis_value_ref};

const CACHE_KEY: &str = "support";

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type ReplyMap = HashMap<String, Value>;

/// A placeholder for your embedder. Returns the count of each letter, as little-endian float32.
fn embed_text(text: &str) -> Vec<u8> {
    let count_letter = |letter| text.to_lowercase().matches(letter).count() as f32;
    ('a'..='z').flat_map(|letter| count_letter(letter).to_le_bytes()).collect()
}

/// A placeholder for your model.
fn generate_answer(_question: &str) -> Result<String> {
    Ok("Open Settings, then Security.".into())
}

fn get_field(reply: &ReplyMap, name: &str) -> Result<String> {
    Ok(from_redis_value_ref(&reply[name])?)
}

/// Releases the lease that `reply` granted, so that another client can take it.
fn release_lease(connection: &mut Connection, reply: &ReplyMap) -> Result<()> {
    Ok(cmd("SEMCACHE.RELEASE").arg(CACHE_KEY).arg(get_field(reply, "ticket")?).exec(connection)?)
}

/// Returns the source of the answer (a cache layer, or "model") and the answer.
fn answer_question(connection: &mut Connection, question: &str) -> Result<(String, String)> {
    // An exact or alias hit needs no vector.
    let mut reply: ReplyMap =
        cmd("SEMCACHE.GET").arg(&[CACHE_KEY, question, "WITHINFO"]).query(connection)?;
    // FETCH replies "busy" if it times out while another client holds the lease.
    while get_field(&reply, "status")? != "hit" {
        let vector = embed_text(question);
        reply = cmd("SEMCACHE.FETCH").arg(&[CACHE_KEY, question, "FP32"]).arg(&vector).query(connection)?;
        if get_field(&reply, "status")? == "miss" {
            let answer = generate_answer(question).inspect_err(|_| _ = release_lease(connection, &reply))?;
            cmd("SEMCACHE.PUT")
                .arg(&[CACHE_KEY, question, &answer, "TICKET", &get_field(&reply, "ticket")?, "FP32"])
                .arg(&vector)
                .exec(connection)?;
            return Ok(("model".into(), answer));
        }
    }
    // This example does not refresh entries before they expire, so it releases a refresh lease.
    if reply.get("refresh") == Some(&Value::Int(1)) {
        release_lease(connection, &reply)?;
    }
    Ok((get_field(&reply, "layer")?, get_field(&reply, "answer")?))
}

fn main() -> Result<()> {
    let url = std::env::var("SEMCACHE_URL").unwrap_or("redis://localhost:6379".into());
    let mut connection = redis::Client::open(url)?.get_connection()?;
    for question in
        ["How do I reset my password?", "how do i reset my password", "How can I reset my password?"]
    {
        let (source, answer) = answer_question(&mut connection, question)?;
        println!("{source}: {answer}");
    }
    Ok(())
}
