//! The README's chart.

use crate::sim::worlds::Summary;

const WIDTH: usize = 640;
const LINE: usize = 24;
/// Where the bars of the scores begin, and those of the shares harmed.
const SCORES: f64 = 160.0;
const HARMS: f64 = 410.0;
const PIXELS_PER_POINT: f64 = 2.0;

/// Two bars for each guard, the best score first. It has its own background, to suit dark pages too.
pub fn bars(summaries: &[(&str, Summary)]) -> String {
    let mut summaries = summaries.to_vec();
    summaries.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let height = LINE * (summaries.len() + 1) + 14;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="{WIDTH}" height="{height}" rx="6" fill="#f6f8fa"/>
<text x="{SCORES}" y="21" font-weight="bold">Score, out of 100</text><text x="{HARMS}" y="21" font-weight="bold">Worlds harmed</text>
"##
    );
    for (place, (name, Summary { score, harmed, .. })) in summaries.into_iter().enumerate() {
        let top = LINE * (place + 1) + 10;
        svg += &format!(r#"<text x="12" y="{}">{name}</text>"#, top + 13);
        svg += &bar(SCORES, top, score, "#1a7f37", &format!("{score:.0}"));
        svg += &bar(HARMS, top, harmed, "#cf222e", &format!("{harmed:.1}%"));
        svg += "\n";
    }
    svg + "</svg>\n"
}

fn bar(left: f64, top: usize, points: f64, colour: &str, label: &str) -> String {
    let width = points * PIXELS_PER_POINT;
    let (end, baseline) = (left + width + 6.0, top + 13);
    format!(
        r#"<rect x="{left}" y="{top}" width="{width:.0}" height="17" fill="{colour}"/><text x="{end:.0}" y="{baseline}">{label}</text>"#
    )
}
