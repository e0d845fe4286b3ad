//! A Redis module that caches LLM answers. `ARCHITECTURE.md` describes the layers.
//!
//! The product is `libsemcache.so`. Its interface is the `SEMCACHE.*` commands, and its one entry point is
//! `RedisModule_OnLoad`. The crate has no stable Rust API: each module below is public only for this
//! repository's tests, benchmarks and training tool.
//!
//! | module | public for |
//! |---|---|
//! | [`base`] | the types in the other modules' signatures, and the checksums that fuzz targets compute |
//! | [`cache`] | the model test, fuzz targets and benchmarks, which run a cache without a server |
//! | [`index`] | the index benchmarks, and the vectors that tests build |
//! | [`matching`] | the language tests and the accuracy benchmarks |
//! | [`server`] | the fuzz targets, which run the argument parsers; nothing else is exported |
//! | [`text`] | the language tests and benchmark, the fuzz targets and the training tool |

#![deny(unsafe_code)]

pub mod base;
pub mod cache;
pub mod index;
pub mod matching;
pub mod server;
pub mod text;
