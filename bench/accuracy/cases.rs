//! Scores files of labeled cases. Each row runs in an empty cache with the default settings.

use crate::data::TsvTable;
use crate::support::Client;

/// Replaces each backslash-n escape in `cell` with a line break.
fn unescape_cell(cell: &str) -> Vec<u8> {
    cell.replace("\\n", "\n").into_bytes()
}

/// Prints the accuracy of `predict` for each label in `label_column` (1, then 0), and lists the mispredicted
/// rows.
fn report_accuracy(
    client: &mut Client,
    table: &TsvTable,
    label_column: usize,
    label_names: [&str; 2],
    predict: impl Fn(&mut Client, &[u8], &[u8]) -> bool,
) -> Result<(), String> {
    let (mut correct_counts, mut total_counts) = ([0; 2], [0; 2]);
    for row in &table.rows {
        client.run_command("DEL cases");
        let label = table.parse_label(row, label_column)?;
        total_counts[usize::from(!label)] += 1;
        if predict(client, &unescape_cell(&row[0]), &unescape_cell(&row[1])) == label {
            correct_counts[usize::from(!label)] += 1;
        } else {
            println!("    missed: {}", row.join(" | "));
        }
    }
    for (name, (correct, total)) in label_names.iter().zip(correct_counts.into_iter().zip(total_counts)) {
        println!("  {name}: {correct} of {total} ({:.1}%)", 100.0 * f64::from(correct) / f64::from(total));
    }
    Ok(())
}

pub fn score_normalization(client: &mut Client, table: &TsvTable) -> Result<(), String> {
    report_accuracy(client, table, 2, ["merged", "kept apart"], |client, a, b| {
        client.run_with_bytes("put cases ? answer SHARED", &[a]);
        !client.run_with_bytes("get cases ?", &[b]).is_nil()
    })
}

/// The two vectors have a cosine of 0.99, or of 0.97 for prompts. The personal check is off, so that only the
/// guards decide.
pub fn score_guards(client: &mut Client, table: &TsvTable, has_prompts: bool) -> Result<(), String> {
    let vector = if has_prompts { "0.97 0.243" } else { "0.99 0.141" };
    report_accuracy(
        client,
        table,
        2,
        ["paraphrases served", "wrong pairs rejected"],
        |client, stored, asked| {
            client.run_command("config cases personal allow");
            client.run_with_bytes("put cases ? answer VALUES 2 1 0", &[stored]);
            !client.run_with_bytes(&format!("get cases ? VALUES 2 {vector}"), &[asked]).is_nil()
        },
    )
}

pub fn score_personal_questions(client: &mut Client, table: &TsvTable) -> Result<(), String> {
    report_accuracy(
        client,
        table,
        1,
        ["personal questions declined", "general questions stored"],
        |client, question, _| client.run_with_bytes("put cases ? answer", &[question]).is_nil(),
    )
}

pub fn score_private_answers(client: &mut Client, table: &TsvTable) -> Result<(), String> {
    report_accuracy(
        client,
        table,
        1,
        ["private answers declined", "general answers stored"],
        |client, answer, _| client.run_with_bytes("put cases question ?", &[answer]).is_nil(),
    )
}

pub fn score_exchanges(client: &mut Client, table: &TsvTable) -> Result<(), String> {
    report_accuracy(
        client,
        table,
        2,
        ["personal exchanges declined", "general exchanges stored"],
        is_declined,
    )
}

/// Prints how many unlabeled question-answer pairs are declined.
pub fn count_declined(client: &mut Client, table: &TsvTable) {
    let declined_count =
        table.rows.iter().filter(|row| is_declined(client, row[0].as_bytes(), row[1].as_bytes())).count();
    println!("  declined: {declined_count} of {}", table.rows.len());
}

fn is_declined(client: &mut Client, question: &[u8], answer: &[u8]) -> bool {
    client.run_with_bytes("put cases ? ?", &[question, answer]).is_nil()
}

pub fn score_live_questions(client: &mut Client, table: &TsvTable) -> Result<(), String> {
    report_accuracy(
        client,
        table,
        1,
        ["live questions capped", "lasting questions kept"],
        |client, question, _| {
            client.run_with_bytes("put cases ? answer SHARED", &[question]);
            client.run_with_bytes("get cases ? WITHINFO", &[question]).get_field("pttl").as_int() <= 60_000
        },
    )
}
