//! The oracle for what wasmi lacks: V8, in Node.js. It has typed references and both forms of exceptions.

use std::cell::RefCell;
use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{self, Child, ChildStdout, Stdio};

use anyhow::{Context, Result, bail, ensure};
use planish_ir::Trap;
use planish_run::{Command, Module, Outcome, Value};
use serde_json::{Value as Json, json};

/// A process that serves one thread, since starting it takes longer than a module does.
struct Node {
    child: Child,
    answers: BufReader<ChildStdout>,
}

thread_local! {
    static NODE: RefCell<Option<Node>> = const { RefCell::new(None) };
}

impl Node {
    fn start() -> Result<Node> {
        let cache =
            env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cache")));
        let installed = cache.map(|cache| cache.join("planish-node/bin/node")).filter(|node| node.exists());
        let mut command = process::Command::new(installed.unwrap_or_else(|| "node".into()));
        command.args(["-e", include_str!("../js/oracle.js")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start node, which ./test installs")?;
        Ok(Node { answers: BufReader::new(child.stdout.take().expect("it is piped")), child })
    }

    fn ask(&mut self, question: &Json) -> Result<Vec<Json>> {
        self.child.stdin.as_ref().expect("it is piped").write_all(format!("{question}\n").as_bytes())?;
        let mut answer = String::new();
        ensure!(self.answers.read_line(&mut answer)? > 0, "node has ended; this needs version 24 or later");
        Ok(serde_json::from_str(&answer)?)
    }
}

impl Drop for Node {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}

/// The module must end every call, pass only i32s and i64s, grow nothing, and export any memory as `memory`.
pub fn outcomes(module: &Module, commands: &[Command]) -> Result<Vec<Outcome>> {
    let name = |export: usize| json!(module.interface.exports[export].name);
    let lower = |value: &Value| if let Value::I32(value) = *value { json!(value) } else { json!(value.to_string()) };
    let encode = |command: &Command| match command {
        Command::Instantiate { .. } => json!(["instantiate"]),
        Command::Call { export, arguments, .. } => {
            [json!("call"), name(*export)].into_iter().chain(arguments.iter().map(lower)).collect()
        }
        Command::ReadGlobal { export, .. } => json!(["get", name(*export)]),
        Command::HashMemory { .. } => json!(["hash"]),
        _ => unreachable!("a case does not ask that"),
    };
    let question = json!({ "wasm": module.wasm, "commands": Json::from_iter(commands.iter().map(encode)) });
    let answers = NODE.with_borrow_mut(|kept| {
        let mut node = kept.take().map_or_else(Node::start, Ok)?;
        let answers = node.ask(&question)?;
        *kept = Some(node);
        anyhow::Ok(answers)
    })?;
    answers.iter().map(outcome).collect()
}

fn outcome(answer: &Json) -> Result<Outcome> {
    let lift = |value: &Json| match value.as_str() {
        Some(digits) => Ok(Value::I64(digits.parse()?)),
        None => Ok(Value::I32(value.as_i64().context("a value is no integer")?.try_into()?)),
    };
    match (answer.as_array(), Trap::ALL.into_iter().find(|trap| answer.as_str() == Some(trap.name()))) {
        (Some(values), _) => values.iter().map(lift).collect::<Result<_>>().map(Outcome::Returned),
        (None, Some(trap)) => Ok(Outcome::Trapped(trap)),
        (None, None) => bail!("node gave {answer}"),
    }
}
