//! The entries and queries that every backend receives.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;

use crate::common::{Corpus, GroundTruth, Recall};

pub const ANSWER_BYTES: usize = 500;

/// A query whose best match scores at least this is expected to hit.
pub const HIT_SCORE: f32 = 0.93;

/// The maximum number of queries in a workload.
const MAX_QUERY_COUNT: usize = 20_000;
/// At least one in this many questions of a corpus is held out as a query.
const HOLDOUT_DIVISOR: usize = 8;

/// Stored entries and queries. If the corpus is too small, unrelated replicas of it provide more entries.
#[derive(Clone)]
pub struct Workload {
    /// Replica 0.
    stored: Corpus,
    queries: Corpus,
    pub replica_count: usize,
    /// The nearest neighbors within one replica. Cosines between replicas are far below a hit.
    pub ground_truth: GroundTruth,
}

pub struct EncodedQuestion {
    pub text: String,
    pub blob: Vec<u8>,
}

impl Workload {
    pub fn new(corpus: &Corpus, entry_count: usize) -> Self {
        let replica_count =
            entry_count.div_ceil((corpus.len() - corpus.len() / HOLDOUT_DIVISOR).min(100_000));
        let (stored, held_out) = corpus.split_randomly(entry_count / replica_count);
        let mut ground_truth = GroundTruth::from_corpora(&stored, &held_out);
        // Few questions of a large corpus have a match in a small cache, so those are selected first.
        let mut rows: Vec<usize> = (0..held_out.len()).collect();
        rows.sort_by_key(|&row| ground_truth.scores[row] < 0.85);
        rows.truncate(MAX_QUERY_COUNT);
        Rng::with_seed(1).shuffle(&mut rows);
        ground_truth.scores = rows.iter().map(|&row| ground_truth.scores[row]).collect();
        ground_truth.rows = rows.iter().map(|&row| ground_truth.rows[row]).collect();
        Self { stored, queries: held_out.select_rows(&rows), replica_count, ground_truth }
    }

    pub fn project_to(&self, dimension: usize) -> Self {
        let (stored, queries) = (self.stored.project_to(dimension), self.queries.project_to(dimension));
        Self { stored, queries, replica_count: self.replica_count, ground_truth: self.ground_truth.clone() }
    }

    /// Returns this workload with only replica 0.
    pub fn keep_first_replica(&self) -> Self {
        Self { replica_count: 1, ..self.clone() }
    }

    pub fn entry_count(&self) -> usize {
        self.stored.len() * self.replica_count
    }

    pub fn entries_per_replica(&self) -> usize {
        self.stored.len()
    }

    pub fn dimension(&self) -> usize {
        self.stored.dimension()
    }

    /// Returns the entries of one replica. Replicas from `replica_count` upward are not stored.
    pub fn build_replica(&self, replica_index: usize) -> Vec<EncodedQuestion> {
        let corpus = self.stored.create_replica(replica_index);
        (0..corpus.len()).map(|row| EncodedQuestion::from_row(&corpus, row)).collect()
    }

    /// Returns the queries, distributed round-robin over the replicas.
    pub fn build_queries(&self) -> Vec<EncodedQuestion> {
        let replicas: Vec<Corpus> =
            (0..self.replica_count).map(|replica_index| self.queries.create_replica(replica_index)).collect();
        (0..self.queries.len())
            .map(|row| EncodedQuestion::from_row(&replicas[row % self.replica_count], row))
            .collect()
    }

    /// Returns the indices of the queries that should hit or, if `should_hit` is false, miss.
    pub fn select_queries(&self, should_hit: bool) -> Vec<usize> {
        (0..self.queries.len())
            .filter(|&query| (self.ground_truth.scores[query] >= HIT_SCORE) == should_hit)
            .collect()
    }

    /// Returns the recall over `range`. `matches` pairs each query index with the entry that was returned for
    /// it.
    pub fn compute_recall(&self, matches: &[(usize, Option<usize>)], range: Range<f32>) -> Recall {
        let mut cosines = vec![None; self.queries.len()];
        for &(query, entry) in matches {
            let entry =
                entry.filter(|entry| entry / self.entries_per_replica() == query % self.replica_count);
            cosines[query] = entry.map(|entry| {
                self.stored.compute_cosine(entry % self.entries_per_replica(), &self.queries, query)
            });
        }
        self.ground_truth.compute_recall(&cosines, range)
    }

    /// Returns the indices of the queries whose best match scores at least 0.85, on which recall is measured.
    pub fn find_answerable_queries(&self) -> Vec<usize> {
        (0..self.queries.len()).filter(|&query| self.ground_truth.scores[query] >= 0.85).collect()
    }
}

impl EncodedQuestion {
    fn from_row(corpus: &Corpus, row: usize) -> Self {
        Self { text: corpus.questions[row].clone(), blob: corpus.encode_vector(row) }
    }

    pub fn iter_floats(&self) -> impl Iterator<Item = f32> {
        self.blob.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
    }
}

const ANSWER_WORDS: &str = "you can change this in the settings page of your account and it takes effect within two working \
    days if that does not help our support team will look into the matter for free most customers find it easier \
    to use the app where every step is explained please keep a copy of any message that we send about fees limits \
    delivery or refunds because they differ between countries plans and seasons";

/// Returns an answer that starts with `entry`, written in letters so that the privacy rules do not read it as
/// an order number.
pub fn generate_answer(entry: usize) -> String {
    let mut answer: String = entry.to_string().bytes().map(|digit| char::from(digit - b'0' + b'A')).collect();
    static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| ANSWER_WORDS.split(' ').collect());
    let mut rng = Rng::with_seed(entry as u64);
    while answer.len() < ANSWER_BYTES {
        answer.extend([" ", WORDS[rng.usize(..WORDS.len())]]);
    }
    answer.truncate(ANSWER_BYTES);
    answer
}

/// Returns the number of the entry whose answer is in `text`.
pub fn parse_entry_number(text: &[u8]) -> usize {
    let letters = text
        .iter()
        .skip_while(|byte| !byte.is_ascii_uppercase())
        .take_while(|byte| byte.is_ascii_uppercase());
    letters.fold(0, |entry, letter| entry * 10 + usize::from(letter - b'A'))
}

/// Returns a distinct Chinese question for each `number` below one million.
pub fn generate_chinese_question(number: usize) -> String {
    const PARTS: [[&str; 10]; 6] = [
        [
            "请问",
            "你好，",
            "想问一下",
            "麻烦问下",
            "客服你好，",
            "请教一下",
            "打扰了，",
            "咨询一下",
            "您好，",
            "不好意思，",
        ],
        ["北京", "上海", "广州", "深圳", "杭州", "成都", "武汉", "南京", "西安", "重庆"],
        ["会员", "新用户", "学生", "企业", "老客户", "商家", "游客", "儿童", "老人", "员工"],
        ["购买", "退换", "预订", "维修", "安装", "租用", "升级", "回收", "试用", "清洗"],
        ["手机", "电脑", "冰箱", "空调", "耳机", "相机", "电视", "手表", "沙发", "自行车"],
        [
            "怎么收费？",
            "要多久？",
            "有优惠吗？",
            "在哪里办理？",
            "需要什么材料？",
            "可以开发票吗？",
            "有什么限制？",
            "如何预约？",
            "能分期吗？",
            "保修多久？",
        ],
    ];
    PARTS
        .iter()
        .zip(0..)
        .map(|(choices, digit_index)| choices[number / 10_usize.pow(digit_index) % 10])
        .collect()
}
