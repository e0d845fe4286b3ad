//! Decides whether a stored question that is close to the asked one may be served for it.
//!
//! [`MatchValidator::verify_match`] is the entry point. It applies, in order:
//!
//! 1. the score threshold (`threshold.rs`);
//! 2. the pairs that feedback has blocked (`pair_set.rs`);
//! 3. the rule-based guards (`guards/`);
//! 4. the model that is trained on feedback (`verifier/`).
//!
//! Among answer groups, `group_match.rs` replaces the threshold with the same model's estimate for the whole
//! neighborhood.

mod audit;
mod collision_monitor;
mod custom_terms;
mod diff;
mod document_frequencies;
mod group_match;
mod guards;
mod neighborhood;
mod pair;
mod pair_set;
mod policy;
mod reason;
mod threshold;
mod validator;
mod verifier;

pub use audit::{AuditLog, AuditSample, MIN_AUDIT_SCORE};
pub use custom_terms::CustomTerms;
pub use group_match::{GroupCandidate, GroupEvidence, GroupLookup, GroupStatus};
pub use neighborhood::{NEIGHBOR_COUNT, Neighbor, Neighborhood};
pub use policy::{GuardMode, MatchPolicy, Verdict};
pub use reason::MissReason;
pub use validator::{MatchValidator, MatchValidatorFormat1};
pub use verifier::group_calibration::HIT_SAMPLING_RATE;
pub use verifier::logit::Logit;
pub use verifier::sample::{CandidateLabel, GroupSample, LabelSource};
