//! Counts the good tickets that are declined, and the covered ones that are accepted, after many invalidations.

use fastrand::Rng;

use crate::support::{Server, ServerKind};

const TICKET_COUNT: usize = 10_000;

pub fn run_benchmark(invalidation_count: usize) {
    let server = Server::start(ServerKind::Redis8);
    let (mut client, mut rng) = (server.connect(), Rng::with_seed(1));
    println!(
        "| max-memory | invalidations | fence, KB | good tickets declined | covered tickets accepted |\n|---|---|---|---|---|"
    );
    for budget in ["256mb", "64mb", "16mb"] {
        client.run_pipeline(["DEL c".into(), format!("config c max-memory {budget}")]);
        let ticket = client.run_command("get c q WITHINFO").get_field("ticket").to_text();
        // Each kind of selector, with the arguments of a PUT that it covers.
        let selectors: Vec<(String, String)> = (0..invalidation_count)
            .map(|number| match number % 5 {
                0 => (format!("TAG old{number}"), format!("TAG old{number}")),
                1 => (format!("USER u{number}"), format!("USER u{number} SCOPE model large")),
                2 => (format!("GROUP g{number}"), format!("GROUP g{number}")),
                3 => (
                    format!("SCOPE model large SCOPE tenant t{number}"),
                    format!("SCOPE model large SCOPE tenant t{number}"),
                ),
                _ => (
                    format!("TAG promo SCOPE tenant t{number}"),
                    format!("TAG promo TAG faq SCOPE tenant t{number}"),
                ),
            })
            .collect();
        client.run_pipeline(selectors.iter().map(|(selector, _)| format!("invalidate c {selector}")));
        let fence_kilobytes = client.get_cache_count("c", "fence-memory") >> 10;
        let mut count_stored = |prefix: &str, get_options: &mut dyn FnMut(usize) -> String| {
            let puts = (0..TICKET_COUNT).map(|number| {
                format!("put c {prefix}{number} a SHARED TICKET {ticket} {}", get_options(number))
            });
            client.run_pipeline(puts).iter().filter(|reply| !reply.is_nil()).count()
        };
        let good_count = count_stored("good", &mut |number| {
            format!(
                "SCOPE model large SCOPE tenant live{} TAG promo TAG doc{number} GROUP new{number}",
                number % 100
            )
        });
        let covered_count =
            count_stored("covered", &mut |_| selectors[rng.usize(..selectors.len())].1.clone());
        println!(
            "| {budget} | {invalidation_count} | {fence_kilobytes} | {} of {TICKET_COUNT} | {covered_count} of {TICKET_COUNT} |",
            TICKET_COUNT - good_count
        );
    }
}
