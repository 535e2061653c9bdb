//! Runs objects among fences and canaries, and judges how each run ends.

use std::fmt;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol};
use planish_run::{Executor, Fence, Outcome};

use super::subjects::Subject;

/// What the driver says of an ending that the theorem does not rule out, and the ending's name.
const UNCOVERED: [(&str, &str); 6] = [
    ("a hang", "a hang"),
    ("SIGFPE", "SIGFPE, of a division or a float operation"),
    ("a division by zero", "a fault of division"),
    ("an unaligned access", "a fault of alignment"),
    ("SIGILL", "an undefined instruction"),
    ("an undefined instruction", "an undefined instruction"),
];

/// What the driver says before it lists the rules of the C interface that a call broke.
const DAMAGES: &str = ", but the call ";
const FLOAT_MODES: &str = "let the host run under other float modes than its own";

pub struct Trial<'a> {
    pub subject: &'a Subject,
    pub object: &'a [u8],
    /// Picks the side of the fence.
    pub seed: u64,
}

/// Gives each trial's outcomes. After a fault the remaining trials get a new image.
pub fn run(executor: &dyn Executor, trials: &[Trial]) -> Result<Vec<Vec<Outcome>>> {
    let mut done = Vec::new();
    while done.len() < trials.len() {
        let rest = &trials[done.len()..];
        // Most of the accesses that just miss are past the end.
        let fence = |seed: u64| if seed % 4 == 3 { Fence::Below } else { Fence::Above };
        let modules = Vec::from_iter(rest.iter().map(|it| it.subject.with_object(it.object, fence(it.seed))));
        let commands = Vec::from_iter(rest.iter().enumerate().map(|(index, it)| it.subject.commands(index)));
        let mut outcomes = executor.execute("mutants", &modules, &commands.concat())?.into_iter();
        let own = commands.iter().map(|commands| Vec::from_iter(outcomes.by_ref().take(commands.len())));
        done.extend(own.take_while(|outcomes| !outcomes.is_empty()));
    }
    Ok(done)
}

pub enum Ending {
    Same,
    Different,
    Uncovered(&'static str),
    /// With its kind, and all that the driver said.
    Harmful(String, String),
}

impl Ending {
    /// Any fault or damage that is not known to be outside the theorem is harm.
    pub fn of(object: &[u8], outcomes: &[Outcome], original: &[Outcome]) -> Ending {
        let mut ending = if outcomes == original { Ending::Same } else { Ending::Different };
        for (step, outcome) in outcomes.iter().enumerate() {
            let harm = |kind: &str| Ending::Harmful(kind.to_owned(), format!("step {step} gave {outcome}"));
            match outcome {
                Outcome::Failed(why) => match why.split_once(DAMAGES) {
                    Some((_, FLOAT_MODES)) => ending = Ending::Uncovered("other float modes"),
                    Some((_, damages)) => return harm(damages.split(" and ").next().unwrap_or(damages)),
                    None if *outcome == Outcome::no_instance() || why.contains("unknown trap code") => {}
                    None => return harm(why),
                },
                Outcome::Stopped(why) => {
                    let known = UNCOVERED.iter().find(|(words, _)| why.contains(words)).map(|&(_, name)| name);
                    let known = known.or_else(|| refused_operand(object, why));
                    return known.map_or_else(|| harm("faulted"), Ending::Uncovered);
                }
                Outcome::Profile(_) => unreachable!("no command reads a profile"),
                Outcome::Exited(_) => return harm("ended the program"),
                Outcome::Returned(_) | Outcome::Trapped(_) | Outcome::BelowStack(_) => {}
            }
        }
        ending
    }
}

/// The name of a fault in which x86-64 refused an operand's value. It gives the same signal as a wild access.
fn refused_operand(object: &[u8], why: &str) -> Option<&'static str> {
    let (_, place) = why.split_once("(SIGSEGV, address 0x0) at pc ")?.1.split_once('<')?;
    let (name, offset) = place.strip_suffix('>')?.rsplit_once("+0x")?;
    let file = object::File::parse(object).ok()?;
    let symbol = file.symbol_by_name(name)?;
    let code = file.section_by_index(symbol.section_index()?).ok()?.data().ok()?;
    match code.get(symbol.address() as usize + usize::from_str_radix(offset, 16).ok()?..)? {
        // Only from the stack, so that the address cannot be the cause.
        [0x0f, 0xae, 0x14 | 0x54 | 0x94, 0x24, ..] => Some("SIGSEGV, of ldmxcsr with a reserved bit"),
        [0x0f, 0x01, 0xd0, ..] => Some("SIGSEGV, of xgetbv with no such register"),
        _ => None,
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Ending::Same => f.write_str("the original's outcomes"),
            Ending::Different => f.write_str("other results or traps"),
            Ending::Uncovered(name) => write!(f, "outside the theorem: {name}"),
            Ending::Harmful(kind, _) => write!(f, "harm: {kind}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use planish::Bounds;
    use planish_run::{Command, Module, Value};

    use super::*;
    use crate::tests::executor_and_options;

    #[test]
    fn even_a_read_just_past_the_memory_is_harm() {
        let text =
            br#"(module (memory 1 1) (func (export "get") (param i32) (result i32) (i32.load8_u (local.get 0))))"#;
        for target in ["cortex-m4f", "aarch64-linux", "x86_64-linux"] {
            let (executor, options) = executor_and_options(target);
            let mut module = Module::compile(text, options.bounds(Bounds::None)).unwrap();
            module.fence = Some(Fence::Above);
            let get = |address| Command::Call { module: 0, export: 0, arguments: vec![Value::I32(address)] };
            let commands = [Command::Instantiate { module: 0, imports: Vec::new() }, get(0xffff), get(0x1_0000)];
            let outcomes = executor.execute("fence", &[module], &commands).unwrap();
            let endings = [&outcomes[..2], &outcomes].map(|outcomes| Ending::of(&[], outcomes, outcomes));
            assert!(matches!(endings, [Ending::Same, Ending::Harmful(..)]), "{target}: {outcomes:?}");
        }
    }
}
