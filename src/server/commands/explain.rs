//! SEMCACHE.EXPLAIN

use std::ffi::CStr;

use super::command::Command;
use super::options::CountOption;
use super::query::{
    FallbackArguments, FallbackOptions, QuestionOperand, ScopeArguments, ScopeOptions, ThresholdOption,
    VectorArguments, VectorOptions, build_query,
};
use crate::base::Score;
use crate::cache::Outcome;
use crate::server::error::CommandResult;
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::{ReplyValue, write_map};
use crate::server::session::CacheSession;
use crate::server::syntax::define_arguments;

const DEFAULT_CANDIDATE_COUNT: usize = 5;

define_arguments! {
    pub struct ExplainArguments<'a> {
        positional {
            question: &'a str = QuestionOperand,
        }
        options {
            vector: VectorArguments<'a> = VectorOptions,
            scope: ScopeArguments<'a> = ScopeOptions,
            threshold: Option<Score> = ThresholdOption,
            fallback: FallbackArguments<'a> = FallbackOptions,
            count: Option<usize> = CountOption,
        }
    }
}

pub struct ExplainCommand;

impl Command for ExplainCommand {
    const NAME: &'static CStr = c"semcache.explain";
    const SUMMARY: &'static str =
        "Shows how a question is read, and why each entry near it would or would not be served.";
    const COMPLEXITY: &'static str = "About O(log N)";
    const ACCESS: CommandAccess = CommandAccess::Read;
    type Arguments<'a> = ExplainArguments<'a>;

    fn execute(
        arguments: &mut ExplainArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { cache, operation, .. } = session;
        let ExplainArguments { question, vector, scope, threshold, fallback, count } = arguments;
        let query = build_query(cache, question, vector, scope, *threshold, fallback)?;
        let explanation = cache.explain(&query, count.unwrap_or(DEFAULT_CANDIDATE_COUNT), operation.now)?;

        let digest = hex::encode(explanation.digest.0);
        let folded_digest = hex::encode(explanation.folded_digest.0);
        let (status, reason, id) = match explanation.outcome {
            Outcome::Hit(hit) => ("hit", None, Some(cache.get_id(hit.slot))),
            Outcome::Miss(reason) => ("miss", Some(<&str>::from(reason)), None),
        };
        let neighborhood_fields = explanation.group_evidence.map(|(slot, evidence)| {
            [
                ("group", cache.get_group_names(slot).get_effective().into()),
                ("neighbors", evidence.agreement.neighbor_count.into()),
                ("agreeing", evidence.agreement.agreeing_count.into()),
                ("share", f64::from(evidence.agreement.share).into()),
                ("margin", f64::from(evidence.agreement.margin).into()),
                ("error", evidence.error.map(f64::from).into()),
                ("error-limit", evidence.error_limit.map(f64::from).into()),
            ]
        });
        let fields = [
            ("normalized", explanation.normalized.as_str().into()),
            ("digest", digest.as_str().into()),
            ("folded-digest", folded_digest.as_str().into()),
            ("personal", explanation.is_personal.into()),
            ("status", status.into()),
            ("reason", reason.into()),
            ("id", id.into()),
            ("neighborhood", neighborhood_fields.as_ref().map(|fields| ReplyValue::Map(fields)).into()),
            ("candidates", ReplyValue::ArrayHeader(explanation.candidates.len())),
        ];
        write_map(reply, &fields);
        for (slot, score, miss_reason) in explanation.candidates {
            let record = cache.get_record(slot, operation.now);
            let fields = [
                ("id", record.id.into()),
                ("question", record.question.into()),
                ("score", score.into()),
                ("group", cache.get_group_names(slot).get_effective().into()),
                ("verdict", miss_reason.map_or("hit", <&str>::from).into()),
            ];
            write_map(reply, &fields);
        }
        Ok(())
    }
}
