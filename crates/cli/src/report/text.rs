//! The report for a person to read.

use std::fmt::Display;

use planish::tooling::{Checks, printable};

use super::Report;

/// How many functions a list has, unless all are asked for.
const LONGEST_LIST: usize = 15;

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, text: impl Display) {
        self.0 += &format!("{text}\n");
    }

    fn row(&mut self, number: impl Into<u64>, what: &str) {
        self.line(format_args!("{:10}  {}", number.into(), printable(what)));
    }

    /// The first `most` items, and the sum of the rest.
    fn list(&mut self, items: &[(String, u64)], most: usize) {
        let (shown, rest) = items.split_at(if items.len() - 1 > most { most } else { items.len() });
        shown.iter().for_each(|(name, number)| self.row(*number, name));
        if !rest.is_empty() {
            self.row(
                rest.iter().map(|(_, number)| number).sum::<u64>(),
                &format!("({} more; --all lists them)", rest.len()),
            );
        }
    }
}

impl Report<'_> {
    pub(super) fn text(&self, lists_all: bool) -> String {
        let (mut page, most) = (Page::default(), if lists_all { usize::MAX } else { LONGEST_LIST });
        self.flash(&mut page, most);
        self.ram(&mut page);
        self.stack(&mut page);
        self.checks(&mut page, most);
        let remarks = [
            ("warning", &self.artifacts.warnings),
            ("note", &self.artifacts.notes),
            ("suggestion", &self.suggestions()),
        ];
        for (kind, texts) in remarks {
            texts.iter().for_each(|text| page.line(format_args!("\n{kind}: {}", printable(text))));
        }
        page.0
    }

    fn flash(&self, page: &mut Page, most: usize) {
        let (total, code, data) = (self.usage.flash_bytes, self.code_bytes(), self.data_bytes());
        page.line(format_args!("Flash: {total} bytes, of which {code} are code and {data} data"));
        page.list(&self.usage.functions, most);
        let data: Vec<_> = self.usage.data.iter().map(|(name, bytes)| (format!("data: {name}"), *bytes)).collect();
        if !data.is_empty() {
            page.list(&data, most);
        }
    }

    fn ram(&self, page: &mut Page) {
        let (ram, parts) = (&self.ram, self.ram.parts);
        page.line(format_args!("\nRAM: {} bytes for each instance", ram.total()));
        if ram.sparse > 0 {
            page.row(ram.sparse, "for what the guest writes, and the map of it");
            return page.row(ram.state, "instance state");
        }
        let with_statics =
            |what: &str, has_them: bool| format!("{what}{}", if has_them { ", and any zeroed statics" } else { "" });
        let follows_data =
            |is_stack: bool| !parts.is_data_end_known && is_stack == (parts.stack > 0 && !parts.is_stack_first);
        page.row(parts.stack, &with_statics("guest stack", follows_data(true)));
        page.row(parts.data, "guest data");
        page.row(parts.heap, &with_statics("heap", parts.heap > 0 && follows_data(false)));
        if ram.other_memories > 0 {
            page.row(ram.other_memories, "further memories");
        }
        page.row(ram.state, "instance state");
    }

    fn stack(&self, page: &mut Page) {
        let (usage, most) = (&self.usage, self.artifacts.stack_bytes);
        page.line(format_args!("\nNative stack: at most {most} bytes"));
        if self.interface.reentrant {
            page.line(format_args!("  or {} if no import calls back into the module", usage.stack_without_reentry));
        }
        page.line("  The deepest chain of calls from the host:");
        usage.stack_from_host.iter().for_each(|(name, bytes)| page.row(*bytes, name));
        if !usage.stack_past_limit.is_empty() {
            page.line(format_args!(
                "  Recursion may use {} bytes (--stack-limit), and then this chain:",
                usage.stack_limit
            ));
            usage.stack_past_limit.iter().for_each(|(name, bytes)| page.row(*bytes, name));
        }
        page.line("  Besides:");
        page.row(self.other_stack_bytes(), "for entries from C, traps and slow paths");
    }

    fn checks(&self, page: &mut Page, most: usize) {
        let Checks { kept, shared, guard_pages, removed } = self.all_checks();
        page.line(format_args!("\nBounds checks: {} in the module", kept + shared + guard_pages + removed));
        page.row(removed, "removed");
        page.row(shared, "shared with others, under one test");
        if self.target.is_linux() {
            page.row(guard_pages, "left to guard pages");
        }
        page.row(kept, "kept");
        let keepers = self.usage.checks.iter().filter(|(_, checks)| checks.kept > 0);
        let keepers: Vec<_> = keepers.map(|(name, checks)| (name.clone(), checks.kept.into())).collect();
        if !keepers.is_empty() {
            page.line("  Kept, by function:");
            page.list(&keepers, most);
        }
    }
}
