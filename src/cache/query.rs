//! The input of a lookup or a PUT.

use std::borrow::Cow;

use super::embedding::Embedding;
use super::scope::Scope;
use super::store::{Entry, EntryFlags, compute_digest};
use crate::base::Score;
use crate::index::Vector;
use crate::text::{Digest, Question};

/// A question with its scope and optional vector, as the client sent them.
#[derive(Clone, Debug, Default)]
pub struct Query<'a> {
    pub question: Cow<'a, str>,
    pub embedding: Option<Embedding<'a>>,
    pub scope: Scope,
    /// Replaces the cache's threshold for this lookup.
    pub threshold: Option<Score>,
    pub fallback: Option<Box<Fallback>>,
}

/// The scopes in which a lookup is repeated after a miss.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// Each has one pair less than the one before it.
    pub(super) scopes: Vec<Scope>,
    /// Whether only pinned entries match in the last of `scopes`.
    is_last_only_pinned: bool,
}

impl Fallback {
    /// Drops the pairs called `names` from `scope`, one after another. A name that `scope` lacks is skipped.
    pub fn new(scope: &Scope, names: &[&[u8]], is_last_only_pinned: bool) -> Self {
        let mut scopes = Vec::with_capacity(names.len());
        for name in names {
            scopes.extend(scopes.last().unwrap_or(scope).drop_pair(name));
        }
        Self { scopes, is_last_only_pinned }
    }
}

impl Query<'_> {
    /// Copies the borrowed fields, for a query that outlives its command.
    pub fn into_owned(self) -> Query<'static> {
        let copy_embedding = |Embedding { vector, embedder }| Embedding {
            vector,
            embedder: embedder.map(|name| name.to_vec().into()),
        };
        Query {
            question: self.question.into_owned().into(),
            embedding: self.embedding.map(copy_embedding),
            scope: self.scope,
            threshold: self.threshold,
            fallback: self.fallback,
        }
    }
}

/// A [`Query`] with its question normalized and its digest computed.
pub struct PreparedQuery<'a> {
    pub question: Question<'a>,
    /// The digest of the question in `scope`.
    pub digest: Digest,
    /// The scope that is being searched, which [`Self::set_fallback_level`] changes.
    pub scope: &'a Scope,
    pub vector: Option<&'a Vector>,
    pub threshold: Option<Score>,
    pub fallback: Option<&'a Fallback>,
    /// The scope that the client sent, and the digest of the question in it.
    pub full_scope: &'a Scope,
    pub full_digest: Digest,
    is_only_pinned: bool,
}

impl<'a> PreparedQuery<'a> {
    #[inline]
    pub fn new(query: &'a Query) -> Self {
        let question = Question::new(&query.question);
        let digest = compute_digest(&question, &query.scope);
        Self {
            digest,
            question,
            scope: &query.scope,
            vector: query.embedding.as_ref().map(|embedding| &embedding.vector),
            threshold: query.threshold,
            fallback: query.fallback.as_deref(),
            full_scope: &query.scope,
            full_digest: digest,
            is_only_pinned: false,
        }
    }

    /// Selects the scope from which `level` pairs are dropped. `level` must not exceed the number of fallback scopes.
    pub fn set_fallback_level(&mut self, level: usize) {
        (self.scope, self.digest, self.is_only_pinned) = match self.fallback {
            Some(Fallback { scopes, is_last_only_pinned }) if level > 0 => {
                let scope = &scopes[level - 1];
                (scope, compute_digest(&self.question, scope), *is_last_only_pinned && level == scopes.len())
            }
            _ => (self.full_scope, self.full_digest, false),
        };
    }

    /// Whether `ONLYPINNED` allows `entry` to answer in the current scope.
    #[inline]
    pub fn allows_entry(&self, entry: &Entry) -> bool {
        !self.is_only_pinned || entry.has_flag(EntryFlags::PINNED)
    }
}
