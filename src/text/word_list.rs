//! Parses the sectioned word lists in `words/`.

/// Yields the `[section]` name and the text of each line of `contents`, except comments and empty lines.
pub fn parse_sections(contents: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut section = "";
    contents.lines().filter_map(move |line| {
        if let Some(section_name) = line.strip_prefix('[') {
            section = section_name.trim_end_matches(']');
            return None;
        }
        (!line.is_empty() && !line.starts_with('#')).then_some((section, line))
    })
}

/// The words under `[section_name]` in `contents`.
pub fn get_section_words<'a>(contents: &'a str, section_name: &'a str) -> impl Iterator<Item = &'a str> {
    parse_sections(contents)
        .filter(move |(section, _)| *section == section_name)
        .flat_map(|(_, line)| line.split_whitespace())
}
