// DEBUG
use super::*;
use crate::graph::{Knowledge, Origin};
use planish_check::Definition;
impl<W: Integer> Solver<'_, W> {
    fn dbg_settle(&mut self, form: &Form<W>, scope: Scope) -> Option<Interval<W>> {
        self.total_work = 1000000;
        loop {
            (self.effort, self.work) = (std::env::var("EFFORT").map_or(2, |it| it.parse().unwrap()), 100000);
            let b = self.bound_fully(form, scope);
            if self.postponed.is_empty() {
                return b.range;
            }
            self.find_postponed()
        }
    }
    pub(super) fn trace(&self, form: &Form<W>, scope: Scope, depth: Depth, range: Option<Interval<W>>) {
        if self.nesting > TRACE.get() {
            return;
        }
        let f = |form: Form<W>| {
            let low = is_low(&form) && form.constant.shortened() == W::ZERO && form.constant != W::ZERO
                || (is_low(&form) && !form.terms().is_empty());
            let n = |x: W| if low { x.signed() >> 32 } else { x.signed() };
            let mut s = String::from(if low { "L" } else { "" });
            for t in form.terms() {
                s += &match n(t.factor) {
                    1 => format!("+s{}", t.symbol),
                    -1 => format!("-s{}", t.symbol),
                    k => format!("{k:+}*s{}", t.symbol),
                };
            }
            if form.constant != W::ZERO || form.terms().is_empty() {
                s += &format!("{:+}", n(form.constant));
            }
            s
        };
        let r = |r: Option<Interval<W>>| {
            r.map_or("none".into(), |r| {
                if is_vacuous(r) {
                    "any".into()
                } else if W::BITS > 32 && r.ones.shortened() == W::ZERO {
                    format!("L[{},{}]", r.low.signed() >> 32, r.high().signed() >> 32)
                } else {
                    format!("[{},{}]", r.low.signed(), r.high().signed())
                }
            })
        };
        println!(
            "{:w$}{} @{scope} e{} d{} = {} (work {})",
            "",
            f(*form),
            self.effort,
            match depth {
                Depth::Facts(d) => d as i32,
                Depth::Unscaled => -1,
                _ => -2,
            },
            r(range),
            self.work,
            w = self.nesting as usize
        );
    }
    pub(super) fn note(&self, what: &str, form: &Form<W>, a: Option<Interval<W>>, b: Option<Interval<W>>) {
        if !NOTES.get() && std::env::var_os("ALLN").is_none() {
            return;
        }
        let f = |form: Form<W>| {
            let low = is_low(&form) && form.constant.shortened() == W::ZERO && form.constant != W::ZERO
                || (is_low(&form) && !form.terms().is_empty());
            let n = |x: W| if low { x.signed() >> 32 } else { x.signed() };
            let mut s = String::from(if low { "L" } else { "" });
            for t in form.terms() {
                s += &match n(t.factor) {
                    1 => format!("+s{}", t.symbol),
                    -1 => format!("-s{}", t.symbol),
                    k => format!("{k:+}*s{}", t.symbol),
                };
            }
            if form.constant != W::ZERO || form.terms().is_empty() {
                s += &format!("{:+}", n(form.constant));
            }
            s
        };
        let r = |r: Option<Interval<W>>| {
            r.map_or("none".into(), |r| {
                if is_vacuous(r) {
                    "any".into()
                } else if W::BITS > 32 && r.ones.shortened() == W::ZERO {
                    format!("L[{},{}]", r.low.signed() >> 32, r.high().signed() >> 32)
                } else {
                    format!("[{},{}]", r.low.signed(), r.high().signed())
                }
            })
        };
        println!(
            "{what} {} {} -> {} w{}",
            f(*form),
            r(a),
            r(b),
            format!("{} o{} e{} t{}", self.work, self.open.len(), self.effort, self.total_work)
        );
    }
    pub fn explain(&mut self, goal: &Goal<W>) {
        let g = self.graph;
        let f = |form: Form<W>| {
            let low = is_low(&form) && form.constant.shortened() == W::ZERO && form.constant != W::ZERO
                || (is_low(&form) && !form.terms().is_empty());
            let n = |x: W| if low { x.signed() >> 32 } else { x.signed() };
            let mut s = String::from(if low { "L" } else { "" });
            for t in form.terms() {
                s += &match n(t.factor) {
                    1 => format!("+s{}", t.symbol),
                    -1 => format!("-s{}", t.symbol),
                    k => format!("{k:+}*s{}", t.symbol),
                };
            }
            if form.constant != W::ZERO || form.terms().is_empty() {
                s += &format!("{:+}", n(form.constant));
            }
            s
        };
        let r = |r: Option<Interval<W>>| {
            r.map_or("none".into(), |r| {
                if is_vacuous(r) {
                    "any".into()
                } else if W::BITS > 32 && r.ones.shortened() == W::ZERO {
                    format!("L[{},{}]", r.low.signed() >> 32, r.high().signed() >> 32)
                } else {
                    format!("[{},{}]", r.low.signed(), r.high().signed())
                }
            })
        };
        let form = g.form(goal.value);
        let work = self.total_work;
        if std::env::var("NOTES").is_ok() {
            self.memo.clear();
            NOTES.set(true);
            self.dbg_settle(&form, goal.point.scope);
            NOTES.set(false);
        }
        if let Ok(t) = std::env::var("TRACE") {
            self.memo.clear();
            TRACE.set(t.parse().unwrap());
            self.dbg_settle(&form, goal.point.scope);
            TRACE.set(0);
        }
        println!(
            "GOAL {} in {}, found {}, total work {work}",
            f(form),
            r(Some(goal.range)),
            r(self.dbg_settle(&form, goal.point.scope))
        );
        if W::BITS > 32 && !is_low(&form) && !form.terms().is_empty() {
            self.effort = 2;
            self.work = 100000;
            for l in self.lifted_facts(form.terms().last().unwrap().symbol, goal.point.scope) {
                println!("  lemma {} {}", f(l), r(self.dbg_settle(&l, goal.point.scope)));
            }
        }
        let mut todo: Vec<(u32, Scope, W)> =
            form.terms().iter().rev().map(|t| (t.symbol, goal.point.scope, unit(&form))).collect();
        let mut i = 0;
        while i < todo.len().min(14) {
            let (s, scope, u) = todo[i];
            i += 1;
            let info = &g.symbols[s as usize];
            let mut more = vec![];
            print!("s{s} {} ", r(self.dbg_settle(&Form::symbol(s).times(u), scope)));
            match (info.origin, info.definition) {
                (Origin::Instruction, Definition::Result(op, a, b)) => {
                    println!("{op:?}({}, {})", f(g.form(a)), f(g.form(b)));
                    more.push((g.form(a), scope));
                    more.push((g.form(b), scope));
                }
                (Origin::Instruction, Definition::Extended(a)) => {
                    println!("Ext({})", f(g.form(a)));
                    more.push((g.form(a).times(W::LOW), scope));
                }
                (Origin::Instruction, Definition::Alias(a)) => {
                    println!("Alias({})", f(g.form(a)));
                    more.push((g.form(a).times(u), scope));
                }
                (Origin::Instruction, Definition::Promised(c, range)) => println!("Promised {c} {}", r(Some(range))),
                (Origin::Instruction, d) => println!("{}", format!("{d:?}").split(['(', '{']).next().unwrap()),
                (Origin::Phi(j, _), _) => {
                    print!("phi at {:x}:", g.joins[j as usize].offset);
                    for &a in g.joins[j as usize].arrivals.iter().take(8) {
                        let a = &g.arrivals[a as usize];
                        let x = g.before_join(a, &Form::symbol(s).times(u)).unwrap();
                        let range = self.dbg_settle(&x, a.point.scope);
                        print!(" ({}{} {})", if a.is_retreating { "back " } else { "" }, f(x), r(range));
                        if range.is_some_and(|it| it.span / u > W::of(1 << 24)) {
                            more.push((x, a.point.scope));
                        }
                    }
                    println!();
                }
                (Origin::Counter(j), _) => {
                    print!("counter at {:x}:", g.joins[j as usize].offset);
                    self.work = 100000;
                    for c in self.counter_claims(j, s) {
                        print!(" ({} {})", f(self.claims[c as usize].form), r(Some(self.claims[c as usize].range)));
                        more.push((self.claims[c as usize].form, scope));
                    }
                    println!();
                    let back = &g.arrivals[*g.joins[j as usize].arrivals.last().unwrap() as usize];
                    for n in [true, false].into_iter().flat_map(|l| self.index.mentions(s, l, back.point.scope).take(4))
                    {
                        if let Knowledge::Condition(c, _) = g.nodes[n as usize].knowledge {
                            println!("    back: {} {:?} {}", f(g.form(c.left)), c.relation, f(g.form(c.right)));
                            more.extend([(g.form(c.left), scope), (g.form(c.right), scope)]);
                        }
                    }
                }
            }
            for n in [true, false].into_iter().flat_map(|l| self.index.mentions(s, l, scope).take(5)) {
                match g.nodes[n as usize].knowledge {
                    Knowledge::Condition(c, _) => {
                        println!("    {} {:?} {}", f(g.form(c.left)), c.relation, f(g.form(c.right)));
                        more.extend([(g.form(c.left), scope), (g.form(c.right), scope)]);
                    }
                    Knowledge::Axiom(a) => more.push((Form::symbol(a), scope)),
                    Knowledge::Join(j) => println!("    shared at {:x}", g.joins[j as usize].offset),
                    _ => {}
                }
            }
            for (m, scope) in more {
                for t in m.terms().iter().rev() {
                    if !todo.iter().any(|it| it.0 == t.symbol) {
                        todo.push((t.symbol, scope, unit(&m)));
                    }
                }
            }
        }
    }
}
thread_local! { static TRACE: std::cell::Cell<u32> = const { std::cell::Cell::new(0) }; }
thread_local! { static NOTES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) }; }
