//! One z3 process, which answers one question after another.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::encode::{Query, in_integers, in_vectors, name};
use crate::lemmas::{congruence, easy_cases, is_hard};
use crate::term::Kind;
use crate::{Model, Term};

/// Random models that are tried before z3 is.
const GUESSES: u64 = 24;
const MOST_LEMMAS: usize = 3000;
/// z3 is reset after a query with more terms than this, since its leftover state would slow later queries more than a
/// reset does.
const LARGE: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run z3, which the Debian package z3 has")]
    Process(#[from] io::Error),
    #[error("z3 answered {0:?}")]
    Reply(String),
}

/// Whether a condition can hold.
pub enum Answer {
    Never,
    /// It holds in this model.
    When(Box<Model>),
    Unknown,
}

/// How a query is encoded for z3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theory {
    /// As bit vectors, with products and quotients of unknowns uninterpreted except in their easy cases.
    Shapes,
    /// The same, but bit-blasted lazily during the search. It suits code with many branches.
    LazyBits,
    /// As bit vectors, exactly.
    Bits,
    /// As linear arithmetic on integers.
    Integers,
    /// The same, relaxed to reals. It cannot find a model, but z3 respects its limit of work however large the numbers
    /// are.
    Fractions,
}

pub struct Solver {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Solver {
    pub fn start() -> Result<Solver, Error> {
        let mut process = Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Solver { process, replies })
    }

    /// Tries each theory in turn, with so many of z3's units of work. Unlike time, those are the same on every run.
    pub fn check(&mut self, condition: Term, attempts: &[(Theory, u32)]) -> Result<Answer, Error> {
        if condition.is_false() {
            return Ok(Answer::Never);
        }
        if let Some(model) = (0..GUESSES).find_map(|seed| confirmed(Model::random(seed), condition)) {
            return Ok(Answer::When(model));
        }
        let cone = condition.cone();
        let hard: Vec<Term> = cone.iter().copied().filter(|&term| is_hard(term)).collect();
        let lookups: Vec<Term> = cone.into_iter().filter(|term| matches!(term.node().kind, Kind::Lookup(_))).collect();
        for &(theory, effort) in attempts {
            let open = if theory == Theory::Bits { &[][..] } else { &hard };
            // With no term to leave uninterpreted, this attempt would only repeat the exact one.
            if theory == Theory::Shapes && hard.is_empty() && attempts.iter().any(|other| other.0 == Theory::Bits) {
                continue;
            }
            let known = condition & Term::all(open.iter().map(|&term| easy_cases(term)));
            let mut answer = self.ask(known, condition, theory, effort)?;
            if answer.is_none()
                && let Some(lemmas) = congruence(&[&lookups, open].concat(), MOST_LEMMAS).filter(|all| !all.is_true())
            {
                answer = self.ask(known & lemmas, condition, theory, effort)?;
            }
            if let Some(answer @ (Answer::Never | Answer::When(_))) = answer {
                return Ok(answer);
            }
        }
        Ok(Answer::Unknown)
    }

    /// There is no answer if z3 finds a model of `question` in which `condition` does not really hold.
    fn ask(&mut self, question: Term, condition: Term, theory: Theory, effort: u32) -> Result<Option<Answer>, Error> {
        let (query, tactic) = match theory {
            Theory::Shapes => (in_vectors(question, is_hard), "qfbv"),
            Theory::LazyBits => (in_vectors(question, is_hard), "(then simplify smt)"),
            Theory::Bits => (in_vectors(question, |_| false), "qfbv"),
            Theory::Integers => (in_integers(question, false), "(then simplify propagate-values solve-eqs smt)"),
            Theory::Fractions => (in_integers(question, true), "(then simplify smt)"),
        };
        let check = format!("(set-option :rlimit {effort})\n(check-sat-using {tactic})\n(set-option :rlimit 0)");
        let reply = self.exchange(&format!("(push)\n{}{check}", query.text()))?;
        let answer = match reply.trim() {
            "unsat" => Some(Answer::Never),
            "sat" if theory == Theory::Fractions => Some(Answer::Unknown),
            "sat" => confirmed(self.model(&query)?, condition).map(Answer::When),
            "unknown" => Some(Answer::Unknown),
            _ => return Err(Error::Reply(reply)),
        };
        self.send(if question.size() > LARGE { "(reset)" } else { "(pop)" })?;
        Ok(answer)
    }

    fn model(&mut self, query: &Query) -> Result<Model, Error> {
        if query.unknowns.is_empty() {
            return Ok(Model::default());
        }
        let names: Vec<String> = query.unknowns.iter().map(|&term| name(term)).collect();
        let reply = self.exchange(&format!("(get-value ({}))", names.join(" ")))?;
        let words = reply.split_whitespace().collect::<Vec<_>>().join(" ").replace("(- ", "-");
        let words: Vec<&str> = words.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
        let values: Option<Vec<u128>> = words.chunks(2).map(|pair| number(pair.get(1)?)).collect();
        match values.filter(|values| values.len() == query.unknowns.len()) {
            Some(values) => Ok(Model::new(query.unknowns.iter().copied().zip(values))),
            None => Err(Error::Reply(reply)),
        }
    }

    fn send(&mut self, commands: &str) -> io::Result<()> {
        self.process.stdin.as_mut().expect("it is piped").write_all(format!("{commands}\n").as_bytes())
    }

    /// All that z3 says to these commands.
    fn exchange(&mut self, commands: &str) -> Result<String, Error> {
        const END: &str = "end\n";
        self.send(&format!("{commands}\n(echo \"end\")"))?;
        let mut reply = String::new();
        while !reply.ends_with(END) {
            if self.replies.read_line(&mut reply)? == 0 {
                return Err(Error::Reply(reply + "and ended"));
            }
        }
        reply.truncate(reply.len() - END.len());
        Ok(reply)
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn confirmed(mut model: Model, condition: Term) -> Option<Box<Model>> {
    model.holds(condition).then(|| Box::new(model))
}

fn number(word: &str) -> Option<u128> {
    match (word, word.get(..2)) {
        ("true", _) => Some(1),
        ("false", _) => Some(0),
        (_, Some("#x")) => u128::from_str_radix(&word[2..], 16).ok(),
        (_, Some("#b")) => u128::from_str_radix(&word[2..], 2).ok(),
        _ => word.parse().ok().or_else(|| word.parse().ok().map(i128::cast_unsigned)),
    }
}
