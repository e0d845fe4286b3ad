//! Converts traditional Chinese to simplified, using the OpenCC character table (Apache-2.0) in `hanconv`.

use std::sync::LazyLock;

use foldhash::HashMap;

const FIRST_CODE_POINT: usize = 0x4e00;
const CODE_POINT_COUNT: usize = 0xa000 - FIRST_CODE_POINT;
/// The table value of a character whose simplified form depends on its neighbors.
const AMBIGUOUS: u16 = 0;

struct SimplificationTables {
    /// The simplified form of each character in the CJK Unified Ideographs block.
    simplified: Box<[u16]>,
    /// For each character whose simplification could merge two meanings: its simplified form, and the words in
    /// which it cannot.
    ambiguous: HashMap<char, (char, Vec<[char; 2]>)>,
}

static TABLES: LazyLock<SimplificationTables> = LazyLock::new(|| {
    let get_first_character = |word: &str| word.chars().next().unwrap_or_default();
    let mut simplified: Box<[u16]> =
        (FIRST_CODE_POINT..FIRST_CODE_POINT + CODE_POINT_COUNT).map(|code_point| code_point as u16).collect();
    // OpenCC distinguishes 帐 (tent) from 账 (account), but users write either for "account".
    for (traditional, replacement) in
        hanconv::RawDictionary::TSCharacters.iter().chain([("帐", "账"), ("帳", "账")])
    {
        if let (Some(index), Some(_)) = (
            get_table_index(get_first_character(traditional)),
            get_table_index(get_first_character(replacement)),
        ) {
            simplified[index] = get_first_character(replacement) as u16;
        }
    }
    // A few characters simplify in two steps.
    for index in 0..CODE_POINT_COUNT {
        simplified[index] = simplified[simplified[index] as usize - FIRST_CODE_POINT];
    }
    let mut ambiguous = HashMap::default();
    for line in include_str!("../words/hanzi.txt").lines().filter(|line| !line.starts_with('#')) {
        let fields: Vec<_> = line.split(' ').collect();
        let words = fields[2..]
            .iter()
            .map(|word| [get_first_character(word), word.chars().last().unwrap_or_default()]);
        ambiguous.insert(get_first_character(line), (get_first_character(fields[1]), words.collect()));
        simplified[get_first_character(line) as usize - FIRST_CODE_POINT] = AMBIGUOUS;
    }
    SimplificationTables { simplified, ambiguous }
});

fn get_table_index(character: char) -> Option<usize> {
    Some((character as usize).wrapping_sub(FIRST_CODE_POINT)).filter(|&index| index < CODE_POINT_COUNT)
}

pub fn build_tables() {
    LazyLock::force(&TABLES);
}

/// Converts traditional characters to simplified ones. One instance serves a whole text, to avoid a `LazyLock`
/// check for each character.
#[derive(Clone, Copy)]
pub struct HanziSimplifier(&'static SimplificationTables);

impl HanziSimplifier {
    pub fn new() -> Self {
        Self(&TABLES)
    }

    /// The simplified form of `character`, or `None` if that depends on its neighbors.
    pub fn simplify_character(self, character: char) -> Option<char> {
        match get_table_index(character).map(|index| self.0.simplified[index]) {
            None => Some(character),
            Some(AMBIGUOUS) => None,
            Some(code_point) => char::from_u32(code_point.into()),
        }
    }

    /// The simplified form of `character` if it forms a listed word with `previous` or `next`; otherwise
    /// `character`.
    pub fn simplify_in_context(self, previous: char, character: char, next: char) -> char {
        let Some((simplified, words)) = self.0.ambiguous.get(&character) else { return character };
        let simplify =
            |character| self.simplify_character(character).unwrap_or_else(|| self.0.ambiguous[&character].0);
        let is_listed_word = words.contains(&[simplify(previous), *simplified])
            || words.contains(&[*simplified, simplify(next)]);
        if is_listed_word { *simplified } else { character }
    }
}

pub fn is_chinese_numeral(character: char) -> bool {
    "〇零一二两三四五六七八九十百千万亿".contains(character)
}
