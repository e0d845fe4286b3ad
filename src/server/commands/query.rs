//! The arguments that form a `Query`: the question, the vector, the scope, the fallback and the threshold.

use smallvec::SmallVec;

use crate::base::Score;
use crate::cache::{Cache, Embedding, Fallback, Query, RawVector, Scope, ScopePair, limits};
use crate::index::MAX_DIMENSION;
use crate::server::error::{ArgumentError, ArgumentResult, CommandResult};
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_options,
};

/// The `question` operand.
pub struct QuestionOperand;

impl<'a> PositionalParser<'a> for QuestionOperand {
    type Value = &'a str;
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_required(&[Operand::new("question", ValueType::String)]);

    #[inline]
    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value> {
        reader.set_name("question").read_question()
    }
}

/// A vector and its embedder's name, before they are validated against a cache.
#[derive(Default)]
pub struct VectorArguments<'a> {
    raw_vector: Option<RawVector<'a>>,
    embedder: Option<&'a [u8]>,
}

impl<'a> VectorArguments<'a> {
    /// Returns `None` if the command has no vector.
    #[inline]
    pub fn parse_embedding(&self, cache: &Cache) -> CommandResult<Option<Embedding<'a>>> {
        match &self.raw_vector {
            Some(raw_vector) => Ok(Some(cache.parse_embedding(raw_vector, self.embedder)?)),
            None if self.embedder.is_some() => Err(ArgumentError::EmbedderWithoutVector.into()),
            None => Ok(None),
        }
    }
}

/// The `SCOPE` and `USER` pairs, before `Scope::new` sorts and validates them.
pub type ScopeArguments<'a> = SmallVec<ScopePair<'a>, 2>;

/// The names of the scope pairs that a lookup may drop.
#[derive(Default)]
pub struct FallbackArguments<'a> {
    names: Vec<&'a [u8]>,
    is_only_pinned: bool,
}

define_options! {
    /// `[FP32 blob | VALUES count value...] [EMBEDDER name]`
    VectorOptions(vector: VectorArguments<'a>, reader) {
        [
            FP32(blob: String) => vector.raw_vector = Some(RawVector::Blob(reader.read_bytes()?)),
            VALUES(count: Integer, value: DoubleList) => {
                let dimension = reader.set_name("VALUES dimension").read_integer(1..=MAX_DIMENSION as u64)?;
                let components = reader.read_vector_components(dimension as usize)?;
                vector.raw_vector = Some(RawVector::Values(components));
            },
        ]
        [EMBEDDER(name: String) => vector.embedder = Some(reader.read_bounded_bytes(limits::MAX_NAME_BYTES)?)]
    }

    /// `[SCOPE name value]... [USER id]`
    ScopeOptions(pairs: ScopeArguments<'a>, reader) {
        [SCOPE(name: String, value: String) repeatable => {
            pairs.push(ScopePair { name: Some(reader.read_bytes()?), value: reader.read_bytes()? });
        }]
        [USER(id: String) => pairs.push(ScopePair { name: None, value: reader.read_bytes()? })]
    }

    /// `[FALLBACK name]... [ONLYPINNED]`
    FallbackOptions(fallback: FallbackArguments<'a>, reader) {
        [FALLBACK(name: String) repeatable => {
            let name = reader.read_bounded_bytes(limits::MAX_NAME_BYTES)?;
            reader.push_distinct(&mut fallback.names, name, limits::MAX_FALLBACK_NAMES)?;
        }]
        [ONLYPINNED() => fallback.is_only_pinned = true]
    }

    /// The minimum cosine similarity, which overrides the cache's setting.
    ThresholdOption(threshold: Option<Score>, reader) {
        [THRESHOLD(cosine: Double) => *threshold = Some(Score(reader.read_double(0.0..=1.0)? as f32))]
    }
}

/// Validates `vector` against `cache`, validates `scope`, and combines the arguments.
#[inline]
pub fn build_query<'a>(
    cache: &Cache,
    question: &'a str,
    vector: &VectorArguments<'a>,
    scope: &mut ScopeArguments,
    threshold: Option<Score>,
    FallbackArguments { names, is_only_pinned }: &FallbackArguments,
) -> CommandResult<Query<'a>> {
    let embedding = vector.parse_embedding(cache)?;
    let scope = Scope::new(scope)?;
    if *is_only_pinned && names.is_empty() {
        return Err(ArgumentError::OnlyPinnedWithoutFallback.into());
    }
    let fallback = (!names.is_empty()).then(|| Box::new(Fallback::new(&scope, names, *is_only_pinned)));
    Ok(Query { question: question.into(), embedding, scope, threshold, fallback })
}
