//! The questions for which a client is calling the model, and the clients that wait for each answer.
//!
//! Leases belong to a node and a key name, not to the cache value. They are never saved or replicated.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use serde_bytes::Bytes;

use super::ticket::{LeaseId, Ticket};
use crate::base::{Score, Slot};
use crate::cache::match_rules::MAX_CANDIDATES;
use crate::cache::query::PreparedQuery;
use crate::cache::scope::Scope;
use crate::cache::store::{GroupNames, Store};
use crate::cache::time::Timestamp;
use crate::index::{SpaceId, Vector, VectorIndex};
use crate::text::Digest;

/// Beyond either limit a miss is granted no lease, so each client calls the model itself.
const MAX_LEASES: usize = 1 << 14;
const MAX_PAYLOAD_BYTES: usize = 64 << 20;
/// The maximum number of leases that one call to [`LeaseTable::expire`] ends.
const EXPIRY_BATCH_SIZE: usize = 64;

/// Identifies a blocked client. A client with a lower id has waited longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId(pub u64);

/// The fields that a new entry inherits from the entry that it replaces. A refresh lease holds a copy, because the
/// entry may be removed before the refresh completes.
#[derive(Clone, Debug, Default)]
pub struct InheritedFields {
    pub digest: Option<Digest>,
    pub tags: Vec<Box<[u8]>>,
    pub vector: Option<Vector>,
    declared_group: Option<Box<[u8]>>,
    assigned_group: Option<Box<[u8]>>,
}

impl InheritedFields {
    pub fn from_entry(store: &Store, slot: Slot) -> Self {
        let group = store.get_group_names(slot);
        Self {
            declared_group: group.declared.map(|name| Box::from(&**name)),
            assigned_group: group.assigned.map(|name| Box::from(&**name)),
            digest: Some(store.get_entry(slot).digest),
            tags: store.iter_tags(slot).map(Box::from).collect(),
            vector: store.get_vector(slot),
        }
    }

    pub fn get_group_names(&self) -> GroupNames<'_> {
        let [declared, assigned] =
            [&self.declared_group, &self.assigned_group].map(|name| name.as_deref().map(Bytes::new));
        GroupNames { declared, assigned }
    }

    fn memory_usage(&self) -> usize {
        let names = self.tags.iter().map(|tag| &**tag).chain(self.get_group_names().iter());
        names.map(|name| 32 + name.len()).sum::<usize>() + self.vector.as_ref().map_or(0, Vector::dimension)
    }
}

/// The `LEASE` and `HOLDER` arguments of a FETCH.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeaseOptions {
    /// The default is the `lease` setting.
    pub duration: Option<Duration>,
    /// The digest of the id by which the client recognizes its own lease.
    pub holder: Option<Digest>,
}

/// The arguments of [`LeaseTable::grant_lease`].
pub struct LeaseRequest<'a> {
    pub digest: Digest,
    pub deadline: Timestamp,
    pub holder: Option<Digest>,
    /// Given if clients with a paraphrase of the question may wait for the lease.
    pub semantic_key: Option<SemanticKey<'a>>,
    /// Given for a refresh.
    pub inherited_fields: Option<InheritedFields>,
}

/// What a lease is matched against in a semantic search.
pub struct SemanticKey<'a> {
    pub question: &'a str,
    pub scope: &'a Scope,
    pub vector: &'a Vector,
}

/// The question of a lease whose vector is in the index.
struct IndexedQuestion {
    text: Box<str>,
    scope_digest: Digest,
}

struct Lease {
    id: LeaseId,
    digest: Digest,
    deadline: Timestamp,
    holder: Option<Digest>,
    indexed_question: Option<IndexedQuestion>,
    inherited_fields: Option<InheritedFields>,
    waiters: BTreeSet<WaiterId>,
    payload_bytes: usize,
}

/// The leases of one key, with their waiters.
#[derive(Default)]
pub struct LeaseTable {
    by_slot: Vec<Option<Box<Lease>>>,
    free_slots: Vec<Slot>,
    by_digest: HashMap<Digest, LeaseId>,
    by_deadline: BTreeSet<(Timestamp, LeaseId)>,
    index: Option<VectorIndex>,
    /// The index space of each scope, by scope digest.
    spaces: HashMap<Digest, SpaceId>,
    /// The total size of the questions, vectors and tags that leases hold.
    payload_bytes: usize,
    /// The waiters of ended leases, which must repeat their lookup.
    woken_waiters: VecDeque<BTreeSet<WaiterId>>,
}

impl LeaseTable {
    /// Returns the number of leases.
    pub fn len(&self) -> usize {
        self.by_digest.len()
    }

    /// Whether there is no lease and no woken waiter.
    pub fn is_empty(&self) -> bool {
        self.by_digest.is_empty() && self.woken_waiters.is_empty()
    }

    /// Ends the lease of `ticket` and wakes its waiters. Returns false if there is no such lease.
    pub fn release_by_ticket(&mut self, ticket: &Ticket) -> bool {
        ticket.lease_id.is_some_and(|id| self.end_lease(id))
    }

    /// Sets the deadline of the lease of `ticket`. Returns false if that lease has ended.
    pub fn renew_by_ticket(&mut self, ticket: &Ticket, deadline: Timestamp) -> bool {
        ticket.lease_id.is_some_and(|id| self.set_deadline(id, deadline))
    }

    /// Sets the deadline of the lease for `digest`, and returns its id, if `holder` holds it.
    pub(in crate::cache) fn renew_by_holder(
        &mut self,
        digest: Digest,
        holder: Option<Digest>,
        deadline: Timestamp,
    ) -> Option<LeaseId> {
        let holder = holder?;
        let id = *self.by_digest.get(&digest)?;
        (self.get_lease(get_slot(id))?.holder == Some(holder) && self.set_deadline(id, deadline))
            .then_some(id)
    }

    fn set_deadline(&mut self, id: LeaseId, deadline: Timestamp) -> bool {
        let Some(lease) = self.find_lease_mut(id) else { return false };
        let previous_deadline = std::mem::replace(&mut lease.deadline, deadline);
        self.by_deadline.remove(&(previous_deadline, id));
        self.by_deadline.insert((deadline, id))
    }

    /// Ends every lease and wakes all waiters.
    pub fn release_all(&mut self) {
        let waiter_sets = self.by_slot.drain(..).flatten().map(|lease| lease.waiters);
        self.woken_waiters.extend(waiter_sets.filter(|waiters| !waiters.is_empty()));
        *self = Self { woken_waiters: std::mem::take(&mut self.woken_waiters), ..Self::default() };
    }

    /// Ends one batch of the leases whose deadline is not after `now`.
    pub fn expire_leases(&mut self, now: Timestamp) {
        for _ in 0..EXPIRY_BATCH_SIZE {
            let Some(&(_, id)) = self.by_deadline.first().filter(|&&(deadline, _)| deadline <= now) else {
                return;
            };
            self.end_lease(id);
        }
    }

    /// Returns the next time at which there is a lease to expire or a woken waiter to serve.
    pub fn get_next_maintenance_time(&self, now: Timestamp) -> Timestamp {
        if self.woken_waiters.is_empty() {
            self.by_deadline.first().map_or(Timestamp::NEVER, |&(deadline, _)| deadline)
        } else {
            now
        }
    }

    /// Makes `waiter` wait for the lease `id`, or wakes it at once if that lease has ended.
    pub fn add_waiter(&mut self, id: LeaseId, waiter: WaiterId) {
        match self.find_lease_mut(id) {
            Some(lease) => _ = lease.waiters.insert(waiter),
            None => self.woken_waiters.push_back([waiter].into()),
        }
    }

    /// Stops `waiter` from waiting for the lease `id`.
    pub fn remove_waiter(&mut self, id: LeaseId, waiter: WaiterId) {
        if let Some(lease) = self.find_lease_mut(id) {
            lease.waiters.remove(&waiter);
        }
    }

    /// Returns the next waiter that must repeat its lookup. Its client may have disconnected or timed out since.
    pub fn pop_woken_waiter(&mut self) -> Option<WaiterId> {
        let waiters = self.woken_waiters.front_mut()?;
        let waiter = waiters.pop_first();
        if waiters.is_empty() {
            self.woken_waiters.pop_front();
        }
        waiter
    }

    pub(in crate::cache) fn release_by_digest(&mut self, digest: Digest) {
        if let Some(&id) = self.by_digest.get(&digest) {
            self.end_lease(id);
        }
    }

    pub(in crate::cache) fn get_inherited_fields(&self, ticket: &Ticket) -> Option<&InheritedFields> {
        let id = ticket.lease_id?;
        self.get_lease(get_slot(id)).filter(|lease| lease.id == id)?.inherited_fields.as_ref()
    }

    /// Returns the unexpired lease for `digest`.
    pub(in crate::cache) fn find_by_digest(&self, digest: Digest, now: Timestamp) -> Option<LeaseId> {
        self.by_digest.get(&digest).copied().filter(|&id| self.is_active(get_slot(id), now))
    }

    /// Returns the nearest unexpired lease in the scope of `query` that scores at least `min_score`, and whose
    /// question and score satisfy `would_hit`.
    pub(in crate::cache) fn find_semantic_match(
        &self,
        query: &PreparedQuery,
        min_score: Score,
        mut would_hit: impl FnMut(&str, Score) -> bool,
        now: Timestamp,
    ) -> Option<LeaseId> {
        let vector = query.vector?;
        let index = self.index.as_ref().filter(|index| index.dimension() == vector.dimension())?;
        let space = *self.spaces.get(&compute_scope_digest(query.scope))?;
        let candidates =
            index.search(space, vector, min_score, MAX_CANDIDATES, |slot| self.is_active(slot, now));
        candidates.into_iter().find_map(|(slot, score)| {
            let lease = self.get_lease(slot)?;
            would_hit(&lease.indexed_question.as_ref()?.text, score).then_some(lease.id)
        })
    }

    /// Grants a lease, replacing an expired one for the same digest. Returns `None` if the table is full.
    pub(in crate::cache) fn grant_lease(
        &mut self,
        request: LeaseRequest,
        random_bits: u64,
    ) -> Option<LeaseId> {
        let LeaseRequest { digest, deadline, holder, semantic_key, inherited_fields } = request;
        self.release_by_digest(digest);
        if self.len() == MAX_LEASES || self.payload_bytes > MAX_PAYLOAD_BYTES {
            return None;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.by_slot.push(None);
            Slot::from_index(self.by_slot.len() - 1)
        });
        let id = LeaseId(random_bits - random_bits % MAX_LEASES as u64 + u64::from(slot.0));
        let mut payload_bytes = inherited_fields.as_ref().map_or(0, InheritedFields::memory_usage);
        let indexed_question = semantic_key.and_then(|SemanticKey { question, scope, vector }| {
            let index = self.index.get_or_insert_with(|| VectorIndex::new(vector.dimension()));
            (index.dimension() == vector.dimension()).then(|| {
                let scope_digest = compute_scope_digest(scope);
                let space = index.insert(self.spaces.get(&scope_digest).copied(), slot, vector);
                self.spaces.insert(scope_digest, space);
                payload_bytes += question.len() + vector.dimension();
                IndexedQuestion { text: question.into(), scope_digest }
            })
        });
        let waiters = BTreeSet::new();
        let lease = Lease {
            id,
            digest,
            deadline,
            holder,
            indexed_question,
            inherited_fields,
            waiters,
            payload_bytes,
        };
        self.by_slot[slot.index()] = Some(Box::new(lease));
        self.by_digest.insert(digest, id);
        self.by_deadline.insert((deadline, id));
        self.payload_bytes += payload_bytes;
        Some(id)
    }

    /// Removes the lease `id` and wakes its waiters. Returns false if there is no such lease.
    fn end_lease(&mut self, id: LeaseId) -> bool {
        let slot = get_slot(id);
        let cell = self.by_slot.get_mut(slot.index());
        let Some(lease) = cell.and_then(|cell| cell.take_if(|lease| lease.id == id)) else { return false };
        self.free_slots.push(slot);
        self.by_digest.remove(&lease.digest);
        self.by_deadline.remove(&(lease.deadline, id));
        self.payload_bytes -= lease.payload_bytes;
        if let Some((question, index)) = lease.indexed_question.zip(self.index.as_mut()) {
            let is_space_empty = index.remove(slot);
            if is_space_empty {
                self.spaces.remove(&question.scope_digest);
                self.index.take_if(|_| self.spaces.is_empty());
            }
        }
        if !lease.waiters.is_empty() {
            self.woken_waiters.push_back(lease.waiters);
        }
        true
    }

    fn get_lease(&self, slot: Slot) -> Option<&Lease> {
        self.by_slot.get(slot.index())?.as_deref()
    }

    fn find_lease_mut(&mut self, id: LeaseId) -> Option<&mut Lease> {
        self.by_slot.get_mut(get_slot(id).index())?.as_deref_mut().filter(|lease| lease.id == id)
    }

    fn is_active(&self, slot: Slot, now: Timestamp) -> bool {
        self.get_lease(slot).is_some_and(|lease| lease.deadline > now)
    }
}

fn get_slot(id: LeaseId) -> Slot {
    Slot::from_index(id.0 as usize % MAX_LEASES)
}

fn compute_scope_digest(scope: &Scope) -> Digest {
    Digest::from_parts(&[scope.as_bytes()])
}
