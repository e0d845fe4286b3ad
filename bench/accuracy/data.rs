//! Reads labeled TSV files and joins them to their embeddings.

use std::collections::HashMap;
use std::path::Path;

use crate::common::Corpus;
use crate::support::encode_fp32;

/// A file of tab-separated values with a header row.
pub struct TsvTable {
    path: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl TsvTable {
    pub fn from_file(path: &str) -> Result<Self, String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
        let mut rows = lines.map(|line| line.split('\t').map(String::from).collect::<Vec<_>>());
        let header = rows.next().ok_or(format!("{path} is empty"))?;
        let header: Vec<_> = header.iter().map(|name| name.trim().to_lowercase()).collect();
        let rows: Vec<_> = rows.collect();
        match rows.iter().find(|row| row.len() < header.len()) {
            Some(row) => Err(format!("{path}: the row {row:?} has fewer columns than the header")),
            None => Ok(Self { path: path.into(), header, rows }),
        }
    }

    pub fn parse_label(&self, row: &[String], column: usize) -> Result<bool, String> {
        match row[column].trim() {
            "0" => Ok(false),
            "1" => Ok(true),
            other => Err(format!("{}: the label '{other}' is not 0 or 1", self.path)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct EmbeddedQuestion<'a> {
    pub text: &'a str,
    pub vector: &'a [f32],
}

impl EmbeddedQuestion<'_> {
    pub fn encode_vector(&self) -> Vec<u8> {
        encode_fp32(self.vector)
    }
}

#[derive(Clone, Copy)]
pub struct LabeledPair<'a> {
    pub stored: EmbeddedQuestion<'a>,
    pub asked: EmbeddedQuestion<'a>,
    pub is_same: bool,
    pub cosine: f32,
}

/// Embeddings by question text.
pub struct EmbeddingTable {
    corpus: Corpus,
    rows: HashMap<String, usize>,
}

impl EmbeddingTable {
    pub fn load(directory: &Path) -> Result<Self, String> {
        let corpus = Corpus::load(directory)?;
        let rows = corpus.questions.iter().map(|question| question.trim().to_owned()).zip(0..).collect();
        Ok(Self { corpus, rows })
    }

    fn find_embedding<'a>(&'a self, text: &'a str) -> Result<EmbeddedQuestion<'a>, String> {
        let row = self
            .rows
            .get(text.trim())
            .ok_or_else(|| format!("the --vectors directory has no vector for '{text}'"))?;
        Ok(EmbeddedQuestion { text, vector: self.corpus.get_vector(*row) })
    }

    pub fn load_pairs<'a>(&'a self, table: &'a TsvTable) -> Result<Vec<LabeledPair<'a>>, String> {
        let parse_pair = |row: &'a Vec<String>| {
            let (stored, asked) = (self.find_embedding(&row[0])?, self.find_embedding(&row[1])?);
            let cosine = stored.vector.iter().zip(asked.vector).map(|(a, b)| a * b).sum();
            Ok(LabeledPair { stored, asked, is_same: table.parse_label(row, 2)?, cosine })
        };
        table.rows.iter().map(parse_pair).collect()
    }

    pub fn load_intents<'a>(
        &'a self,
        table: &'a TsvTable,
    ) -> Result<Vec<(EmbeddedQuestion<'a>, &'a str)>, String> {
        table.rows.iter().map(|row| Ok((self.find_embedding(&row[0])?, row[1].as_str()))).collect()
    }
}
