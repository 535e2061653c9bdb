//! Works out when each instance is last used, so that its RAM can be reused.

use crate::{Binding, Command};

/// For each command, the modules to release after it.
///
/// Instances that share anything can hold references to each other, even if one's start function trapped. So linked
/// instances form a group, which lives until the last command on any of its members.
pub fn releases(module_count: usize, commands: &[Command]) -> Vec<Vec<usize>> {
    let host_table = module_count;
    let mut group: Vec<usize> = (0..=host_table).collect();
    for command in commands {
        let Command::Instantiate { module, imports } = command else { continue };
        for binding in imports {
            let other = match *binding {
                Binding::Export { module, .. } => module,
                Binding::HostTable | Binding::HostTable64 => host_table,
                Binding::IdleFunction | Binding::Constant(_) | Binding::HostMemory | Binding::Reentry { .. } => {
                    continue;
                }
            };
            let (from, to) = (group[*module], group[other]);
            group.iter_mut().filter(|group| **group == from).for_each(|group| *group = to);
        }
    }

    let mut last_use = vec![None; group.len()];
    for (index, command) in commands.iter().enumerate() {
        last_use[group[command.module()]] = Some(index);
    }
    let mut releases = vec![Vec::new(); commands.len()];
    for module in 0..module_count {
        if let Some(index) = last_use[group[module]] {
            releases[index].push(module);
        }
    }
    releases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_importer_lives_as_long_as_what_it_may_have_written_to() {
        let instantiate = |module, imports| Command::Instantiate { module, imports };
        let commands = [
            instantiate(0, vec![]),
            instantiate(1, vec![Binding::Export { module: 0, export: 0 }]),
            instantiate(2, vec![Binding::HostMemory]),
            instantiate(3, vec![Binding::HostTable]),
            Command::HashMemory { module: 0 },
            instantiate(4, vec![Binding::HostTable]),
        ];
        assert_eq!(releases(5, &commands), [vec![], vec![], vec![2], vec![], vec![0, 1], vec![3, 4]]);
    }
}
