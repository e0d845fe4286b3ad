//! Renders each ratio and its target as an SVG bar chart with a logarithmic scale.

use crate::report::{RatioResult, format_number};

const PLOT_LEFT: f64 = 400.0;
const PLOT_TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 22.0;
const WIDTH: f64 = 900.0;

/// The axis runs from 1/4 to 2 to this power.
const MAX_EXPONENT: i32 = 6;

fn compute_x(ratio: f64) -> f64 {
    let fraction = (ratio.log2() + 2.0) / f64::from(MAX_EXPONENT + 2);
    (PLOT_LEFT + fraction.clamp(0.0, 1.0) * (WIDTH - PLOT_LEFT - 60.0)).round()
}

pub fn render_svg(results: &[RatioResult]) -> String {
    let rows: Vec<(&RatioResult, f64)> =
        results.iter().filter_map(|result| Some((result, result.target_ratio?))).collect();
    let bottom = PLOT_TOP + ROW_HEIGHT * rows.len() as f64;
    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12">"#, bottom + 12.0),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="12" y="22" font-size="15" font-weight="bold">How many times cheaper semcache is</text>"#.into(),
        r#"<text x="12" y="40">Against tuned vector sets, unless a row says otherwise. A black mark is the target, and an orange bar misses it.</text>"#.into(),
    ];
    for ratio in (-2..=MAX_EXPONENT).map(|power| 2_f64.powi(power)) {
        let (x, top) = (compute_x(ratio), PLOT_TOP - 4.0);
        lines.push(format!(r#"<path d="M{x} {PLOT_TOP}V{bottom}" stroke="gainsboro"/>"#));
        lines.push(format!(r#"<text x="{x}" y="{top}" text-anchor="middle" fill="gray">{ratio}x</text>"#));
    }
    for ((result, target), row) in rows.into_iter().zip(0..) {
        let (center_y, bar_end, target_x) = (
            PLOT_TOP + ROW_HEIGHT * (f64::from(row) + 0.5),
            compute_x(result.compute_ratio()),
            compute_x(target),
        );
        let color = if result.compute_ratio() >= target { "steelblue" } else { "darkorange" };
        let (baseline, path, ratio) = (center_y + 4.0, &result.path, format_number(result.compute_ratio()));
        lines.extend([
            format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{path}</text>"#, PLOT_LEFT - 8.0),
            format!(r#"<path d="M{PLOT_LEFT} {center_y}H{bar_end}" stroke="{color}" stroke-width="14"/>"#),
            format!(r#"<path d="M{target_x} {}v18" stroke="black" stroke-width="2"/>"#, center_y - 9.0),
            format!(r#"<text x="{}" y="{baseline}">{ratio}x</text>"#, bar_end.max(target_x) + 6.0),
        ]);
    }
    lines.join("\n") + "\n</svg>\n"
}
