//! Character classes and character mappings for normalization.

/// Whether `character` has no width and no meaning. This includes joiners; see [`is_joiner_significant`].
pub fn is_invisible(character: char) -> bool {
    matches!(character,
        '\0'..='\u{8}' | '\u{e}'..='\u{1f}' | '\u{7f}'..='\u{84}' | '\u{86}'..='\u{9f}'
        | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}')
}

pub fn is_blank(character: char) -> bool {
    character.is_whitespace() || is_invisible(character)
}

pub fn is_joiner(character: char) -> bool {
    matches!(character, '\u{200c}' | '\u{200d}')
}

/// Whether a joiner next to `character` can change its rendering: true for Arabic and Indic letters, and emoji.
pub fn is_joiner_significant(character: char) -> bool {
    matches!(character, '\u{620}'..='\u{dff}' | '\u{2190}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

/// Whether `character` is a Chinese ideograph.
pub fn is_han(character: char) -> bool {
    matches!(character, '\u{4e00}'..='\u{9fff}' | '\u{3400}'..='\u{4dbf}' | '〇' | '\u{20000}'..='\u{323af}')
}

/// Whether `character` is Chinese or Japanese, where spaces do not separate words. Korean uses spaces.
pub fn is_unspaced_script(character: char) -> bool {
    is_han(character)
        || matches!(character, '\u{3001}'..='\u{3029}' | '\u{3030}'..='\u{3096}' | '\u{309b}'..='\u{30ff}')
}

/// Maps a full-width or typographic character to its half-width equivalent. Other characters are unchanged.
pub fn to_half_width(character: char) -> char {
    match character {
        '！'..='～' => char::from((character as u32 - 0xfee0) as u8),
        '‘' | '’' | '‚' | '‛' | 'ʼ' | '『' | '』' => '\'',
        '“' | '”' | '„' | '‟' | '「' | '」' | '｢' | '｣' => '"',
        '‐'..='―' | '−' => '-',
        '。' | '｡' => '.',
        '〜' => '~',
        '￥' => '¥',
        '￡' => '£',
        '￠' => '¢',
        '￦' => '₩',
        _ => character,
    }
}

/// Whether Unicode compatibility decomposition changes only the glyph of `character`: true for ligatures, small
/// and half-width forms, and the radicals in text copied from a PDF. Decomposing others would turn 10² into 102.
pub fn is_glyph_variant(character: char) -> bool {
    matches!(character, '…' | '\u{2f00}'..='\u{2fd5}' | '\u{fb00}'..='\u{fb06}' | '\u{fe50}'..='\u{fe6b}' | '\u{ff64}'..='\u{ff9f}')
}

/// Whether Unicode normalization leaves `character` unchanged in every context.
pub fn is_normalization_stable(character: char) -> bool {
    matches!(character, '\u{4e00}'..='\u{9fff}' | '\0'..='\u{ff}' | '！'..='～' | '\u{3000}'..='\u{3011}' | '‐'..='‟')
}

/// Whether any two adjacent bytes of `text` satisfy `predicate`. It has no early exit, so that it vectorizes.
#[inline]
pub fn has_byte_pair(text: &str, predicate: impl Fn(u8, u8) -> bool) -> bool {
    let bytes = text.as_bytes();
    bytes
        .iter()
        .zip(bytes.get(1..).unwrap_or_default())
        .fold(false, |found, (&a, &b)| found | predicate(a, b))
}
