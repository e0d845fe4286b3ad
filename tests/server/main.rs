//! Integration tests of the module on Redis 7.0, Redis 8 and Valkey 9.

/// Defines three tests for each listed function, one for each `ServerKind`.
macro_rules! test_on_each_server {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::ServerKind;

            #[test]
            fn redis7() {
                super::$test(ServerKind::Redis7);
            }

            #[test]
            fn redis8() {
                super::$test(ServerKind::Redis8);
            }

            #[test]
            fn valkey9() {
                super::$test(ServerKind::Valkey9);
            }
        }
    )*};
}

#[path = "../support/mod.rs"]
mod support;

mod aging;
mod budget;
mod cluster;
mod corruption;
mod errors;
mod expiry;
mod fallback;
mod fence;
mod formats;
mod groups;
mod heat;
mod invalidation;
mod judge;
mod keyspace;
mod learning;
mod leases;
mod lookup;
mod matching;
mod persistence;
mod prompts;
mod pubsub;
mod readme;
mod renewal;
mod replication;
mod scan;
mod settings;
mod traffic;
mod upgrade;
mod workload;
