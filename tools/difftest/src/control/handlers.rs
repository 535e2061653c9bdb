//! Throwing and catching, in both forms.

use super::body::Body;
use super::{Ty, list};

impl Body<'_> {
    pub fn throw(&mut self) -> String {
        let (shape, bits) = (self.shape, self.rng.u32(1..=2));
        let (tag, condition) = (self.rng.usize(..shape.tags.len()), self.condition(bits));
        let throw = match (self.rng.u8(..16), self.rng.choice(&self.caught).cloned()) {
            (..8, Some(handler)) => format!("rethrow {handler}"),
            (8, _) if shape.has_exnrefs && self.rng.u8(..4) == 0 => format!("(throw_ref {})", self.value(Ty::Exn, 2)),
            (8..13, _) if shape.has_exnrefs => {
                let label = self.label();
                format!("(block {label} (throw_ref (br_on_null {label} {})))", self.value(Ty::Exn, 2))
            }
            _ => format!("(throw $tag{tag} {})", self.values(&shape.tags[tag])),
        };
        format!("(if {condition} (then {throw}))")
    }

    /// A value may stay on the stack beneath it.
    pub fn handler(&mut self) -> String {
        let ty = self.rng.choice(self.shape.types()).expect("there are types");
        // An exnref that is held so would add to those that a frame is allowed.
        let held = Vec::from_iter((ty != Ty::Exn && self.rng.bool()).then_some(ty));
        let is_legacy = self.shape.has_legacy && (!self.shape.has_exnrefs || self.rng.bool());
        let (below, handler) = (self.values(&held), if is_legacy { self.legacy_try() } else { self.try_table() });
        below + &handler + &self.keep(&held)
    }

    /// The tags that are caught, which may repeat. `None` stands for all.
    fn catches(&mut self) -> Vec<Option<usize>> {
        let mut catches =
            Vec::from_iter((0..self.rng.usize(..=2)).map(|_| Some(self.rng.usize(..self.shape.tags.len()))));
        catches.extend(self.rng.bool().then_some(None));
        catches
    }

    fn try_table(&mut self) -> String {
        let (done, mut clauses, mut landings) = (self.label(), String::new(), Vec::new());
        for tag in self.catches() {
            let (label, mut types) = (self.label(), tag.map_or(Vec::new(), |tag| self.shape.tags[tag].clone()));
            let suffix = if self.rng.bool() { "_ref" } else { "" };
            types.extend((!suffix.is_empty()).then_some(Ty::Exn));
            clauses += &match tag {
                Some(tag) => format!(" (catch{suffix} $tag{tag} {label})"),
                None => format!(" (catch_all{suffix} {label})"),
            };
            landings.push((label, types));
        }
        let was_in_one = std::mem::replace(&mut self.is_in_try_table, true);
        let mut text = format!("(try_table{clauses} {})", self.nested(Some(&done)));
        self.is_in_try_table = was_in_one;
        for (label, types) in landings {
            let (result, keep) = (list("result", &types), self.keep(&types));
            text = format!("(block {label} {result} {text} (br {done})){keep} {}", self.nested(Some(&done)));
        }
        format!("(block {done} {text})")
    }

    fn legacy_try(&mut self) -> String {
        let (label, result) = (self.label(), Vec::from_iter(self.rng.bool().then_some(Ty::I64)));
        let named = result.is_empty().then_some(label.as_str());
        let mut text =
            format!("try {label} {} {} {}", list("result", &result), self.nested(named), self.values(&result));
        // In V8 a `delegate` passes over every `try_table`, even one that lies outside its label.
        if self.rng.u8(..4) == 0 && !self.is_in_try_table {
            let target = self.rng.choice(&self.labels).cloned().unwrap_or_else(|| "0".to_owned());
            return format!("{text} delegate {target}{}", self.keep(&result));
        }
        self.caught.push(label.clone());
        for tag in self.catches() {
            text += &match tag {
                Some(tag) => format!(" catch $tag{tag}{}", self.keep(&self.shape.tags[tag])),
                None => " catch_all".to_owned(),
            };
            text += &format!(" {} {}", self.nested(named), self.values(&result));
        }
        self.caught.pop();
        format!("{text} end{}", self.keep(&result))
    }
}
