//! CHECK, and the trimming that keeps the fence within its share of the budget.

use std::time::Duration;

use super::put::PutRequest;
use crate::cache::Cache;
use crate::cache::consistency::{Freshness, MissTimestamps, PendingAnswer, Ticket};
use crate::cache::context::OperationContext;
use crate::cache::error::Result;
use crate::cache::format::Effect;
use crate::cache::store::GroupNames;
use crate::cache::time::Timestamp;

/// How long the fence keeps an invalidation exactly, if no archived entry has an older ticket.
const FENCE_RETENTION: Duration = Duration::from_hours(24);
const TRIM_BATCH_SIZE: usize = 256;
/// The number of excess rows that an invalidation leaves to background maintenance.
const MAX_DEFERRED_ROWS: usize = 1 << 16;

impl Cache {
    /// Checks the ticket of `request` as a PUT would. Returns an equivalent ticket of today, if it is current.
    pub fn check_ticket(
        &self,
        request: &PutRequest,
        now: Timestamp,
    ) -> Result<std::result::Result<Ticket, Freshness>> {
        let query = self.prepare_query(&request.query)?;
        let Some(&Ticket { entry_id, .. }) = request.ticket.as_ticket() else {
            return Ok(Err(Freshness::Unknown));
        };
        let answer = PendingAnswer {
            query: &query,
            tags: &request.tags,
            group: GroupNames { declared: request.group.map(Into::into), assigned: None },
            has_all_tags: true,
            ticket: &request.ticket,
            misses: MissTimestamps::default(),
            replaced_id: self.store.find_servable_by_digest(query.digest, now).map(|slot| self.get_id(slot)),
        };
        Ok(match self.consistency.check_answer(&answer) {
            Freshness::Current => Ok(Ticket { entry_id, ..self.issue_ticket() }),
            freshness => Err(freshness),
        })
    }

    /// Trims the fence after an invalidation, as far as the time slice allows or the limit on deferred rows requires.
    pub(super) fn enforce_fence_limit(&mut self, context: &mut OperationContext) {
        while self.count_excess_fence_rows() > if context.is_past_deadline() { MAX_DEFERRED_ROWS } else { 0 }
        {
            self.trim_fence(context);
        }
    }

    /// Merges one batch of the oldest rows into the fence's summary.
    pub(super) fn trim_fence(&mut self, context: &mut OperationContext) {
        let row_count = self.count_excess_fence_rows().clamp(1, TRIM_BATCH_SIZE);
        self.commit_effect(Effect::TrimFence { row_count: row_count as u16 }, context);
    }

    /// Returns when the fence next has a row to trim.
    pub(super) fn get_next_trim_time(&self, now: Timestamp) -> Timestamp {
        match self.consistency.get_fence().get_oldest_timestamp() {
            _ if self.count_excess_fence_rows() > 0 => now,
            Some(oldest) => (self.consistency.to_wall_time(oldest) + FENCE_RETENTION)
                .max(self.consistency.get_archive_deadline()),
            None => Timestamp::NEVER,
        }
    }

    pub(super) fn count_excess_fence_rows(&self) -> usize {
        self.consistency.get_fence().count_excess_rows(self.get_budget().get_fence_limit())
    }
}
