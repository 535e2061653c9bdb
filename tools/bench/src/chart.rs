//! The SVG chart of docs/performance.md: panels of bars, each bar a ratio to native code.

use anyhow::{Context, Result};

use crate::program::Program;
use crate::race::{Route, Row};
use crate::table::{Column, Figure, groups};

/// Colours that stay apart for colour-blind readers.
const ROUTES: [(Route, &str); 3] = [(Route::Planish, "#0072b2"), (Route::Tuned, "#e69f00"), (Route::Wasm2c, "#b0b0b0")];
const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: usize = 100;
const LONGEST_BAR: f64 = 280.0;
const BAR_HEIGHT: usize = 11;
const GROUP_HEIGHT: usize = BAR_HEIGHT * (ROUTES.len() + 1);
const TOP: usize = 66;

pub struct Panel<'a> {
    pub title: &'a str,
    pub figure: Figure,
    pub rows: &'a [Row],
}

/// A label, and a ratio for each of `ROUTES`.
type Bars<'a> = (&'a str, Vec<f64>);

impl Panel<'_> {
    fn bars(&self, programs: &[Program]) -> Result<Vec<Bars<'_>>> {
        let singles = self.rows.iter().map(|row| (row.name.as_str(), vec![row]));
        let means = groups(self.rows, programs).into_iter().map(|(label, rows)| (label as &str, rows));
        let bars = singles.chain(means).map(|(label, rows)| {
            let ratios = ROUTES.iter().map(|&(route, _)| Column::Ratio(self.figure, route).mean(&rows));
            Some((label, ratios.collect::<Option<_>>()?))
        });
        bars.collect::<Option<_>>().context("the chart needs every route")
    }
}

pub fn draw(panels: &[Panel], programs: &[Program]) -> Result<String> {
    let bars = panels.iter().map(|panel| panel.bars(programs)).collect::<Result<Vec<_>>>()?;
    let scale = LONGEST_BAR / bars.iter().flatten().flat_map(|(_, ratios)| ratios).copied().fold(1.0, f64::max);
    let bottom = TOP + GROUP_HEIGHT * bars.iter().map(Vec::len).fold(0, usize::max);
    let (width, height) = (PANEL_WIDTH * panels.len(), bottom + 20);
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        ),
        format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
    ];
    for (index, (route, colour)) in ROUTES.iter().enumerate() {
        let x = LABEL_WIDTH + 90 * index;
        svg.push(format!(r#"<rect x="{x}" y="12" width="12" height="12" fill="{colour}"/>"#));
        svg.push(format!(r#"<text x="{}" y="22">{}</text>"#, x + 17, route.name()));
    }
    for (index, (panel, bars)) in panels.iter().zip(&bars).enumerate() {
        let left = PANEL_WIDTH * index + LABEL_WIDTH;
        svg.push(format!(r#"<text x="{left}" y="{}" font-weight="bold">{}</text>"#, TOP - 16, panel.title));
        let native = left as f64 + scale;
        svg.push(format!(r#"<path d="M{native:.1} {}V{bottom}" stroke="gray"/>"#, TOP - 6));
        svg.push(format!(r#"<text x="{native:.1}" y="{}" text-anchor="middle">native</text>"#, bottom + 12));
        for (group, (label, ratios)) in bars.iter().enumerate() {
            let top = TOP + GROUP_HEIGHT * group;
            let weight = if group < panel.rows.len() { "normal" } else { "bold" };
            let (x, y) = (left - 8, top + 2 * BAR_HEIGHT - 1);
            svg.push(format!(r#"<text x="{x}" y="{y}" text-anchor="end" font-weight="{weight}">{label}</text>"#));
            for (bar, (ratio, (_, colour))) in ratios.iter().zip(ROUTES).enumerate() {
                let (y, length, thickness) = (top + BAR_HEIGHT * bar, ratio * scale, BAR_HEIGHT - 1);
                svg.push(format!(
                    r#"<rect x="{left}" y="{y}" width="{length:.1}" height="{thickness}" fill="{colour}"/>"#
                ));
                let (x, y) = (native.max(left as f64 + length) + 4.0, y + BAR_HEIGHT - 2);
                svg.push(format!(r#"<text x="{x:.1}" y="{y}" font-size="10">{ratio:.2}</text>"#));
            }
        }
    }
    Ok(svg.join("\n") + "\n</svg>\n")
}
