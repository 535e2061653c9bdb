//! Executes several scripts in one image, since starting the C compiler and the emulator is most of a script's cost.

use planish_run::{Binding, Command, Error, Executor, Outcome};

use crate::plan::Plan;

/// A plan, and the label of its work folder.
pub type Job<'a> = (&'a str, &'a Plan);

/// Returns the outcomes that each plan would have if it ran alone. All their modules must have distinct names.
pub fn execute(executor: &dyn Executor, jobs: &[Job]) -> Vec<Result<Vec<Outcome>, Error>> {
    let mut results = Vec::new();
    let mut most = jobs.len();
    while results.len() < jobs.len() {
        let group = group(&jobs[results.len()..], most);
        match execute_group(executor, group) {
            // The image may be too large, or one script may be at fault. Retry with half as many.
            Err(_) if group.len() > 1 => most = group.len() / 2,
            Err(error) => results.push(Err(error)),
            Ok(mut outcomes) => {
                for (_, plan) in group {
                    let own: Vec<_> = outcomes.drain(..plan.commands.len().min(outcomes.len())).collect();
                    let stopped = own.last().is_some_and(Outcome::is_last);
                    results.push(Ok(own));
                    if stopped {
                        break;
                    }
                }
            }
        }
    }
    results
}

/// The first jobs that can share an image. Only one of them may use the host's memory and tables.
fn group<'a>(jobs: &'a [Job<'a>], most: usize) -> &'a [Job<'a>] {
    let binds_host = |command: &Command| {
        matches!(command, Command::Instantiate { imports, .. }
            if imports.iter().any(|it| matches!(it, Binding::HostMemory | Binding::HostTable | Binding::HostTable64)))
    };
    let mut users = (0..jobs.len()).filter(|&job| jobs[job].1.commands.iter().any(binds_host));
    &jobs[..users.nth(1).unwrap_or(jobs.len()).min(most)]
}

fn execute_group(executor: &dyn Executor, group: &[Job]) -> Result<Vec<Outcome>, Error> {
    let (mut modules, mut commands) = (Vec::new(), Vec::new());
    for (_, plan) in group {
        commands.extend(plan.commands.iter().map(|command| renumbered(command.clone(), modules.len())));
        modules.extend_from_slice(&plan.modules);
    }
    executor.execute(group[0].0, &modules, &commands)
}

fn renumbered(mut command: Command, first: usize) -> Command {
    match &mut command {
        Command::Instantiate { module, imports } => {
            *module += first;
            for binding in imports {
                if let Binding::Export { module, .. } = binding {
                    *module += first;
                }
            }
        }
        Command::Call { module, .. }
        | Command::ReadGlobal { module, .. }
        | Command::HashMemory { module }
        | Command::LocateTrap { module }
        | Command::CountSuspensions { module }
        | Command::ReadPeak { module }
        | Command::ReadProfile { module } => {
            *module += first;
        }
    }
    command
}
