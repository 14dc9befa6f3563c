//! The README's chart.

const LINE: usize = 24;
const LABELS: usize = 160;
const PIXELS_PER_POINT: f64 = 3.0;

/// One bar for each guard, the best first. It has its own background, to suit dark pages too.
pub fn bars(means: &[(&str, f64)]) -> String {
    let mut means = means.to_vec();
    means.sort_by(|a, b| b.1.total_cmp(&a.1));
    let height = LINE * (means.len() + 1) + 14;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="500" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="500" height="{height}" rx="6" fill="#f6f8fa"/>
<text x="12" y="21" font-weight="bold">Mean score in 17 kinds of trouble, out of 100</text>
"##
    );
    for (place, (name, mean)) in means.iter().enumerate() {
        let (top, width) = (LINE * (place + 1) + 10, mean * PIXELS_PER_POINT);
        let (text, end) = (top + 13, LABELS as f64 + width + 6.0);
        let colour = if place == 0 { "#1a7f37" } else { "#8c959f" };
        svg += &format!(
            r#"<text x="12" y="{text}">{name}</text><rect x="{LABELS}" y="{top}" width="{width:.0}" height="17" fill="{colour}"/><text x="{end:.0}" y="{text}">{mean:.0}</text>
"#
        );
    }
    svg + "</svg>\n"
}
