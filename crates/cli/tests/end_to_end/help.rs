//! What the command says of itself, to people and to shells.

use crate::support::{Folder, run};

#[test]
fn every_help_has_examples() {
    let folder = Folder::new();
    let help = folder.planish("--help");
    let listing = help.exits(0).says("Examples:").stdout.split_once("Commands:\n").unwrap().1;
    let commands = listing.lines().map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help");
    let commands = Vec::from_iter(commands);
    assert!(commands.contains(&"compile") && commands.contains(&"completions"), "{commands:?}");
    for command in commands {
        let help = folder.planish(&format!("{command} --help"));
        let examples = help.exits(0).says("Examples:").stdout.split_once("Examples:").unwrap().1;
        help.check(examples.contains(&format!("planish {command}")), "an example of the command");
    }
    folder.planish("--version").prints(concat!("planish ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn bash_completes_commands_flags_and_targets() {
    let folder = Folder::new();
    folder.write("planish.bash", &folder.planish("completions bash").exits(0).stdout);
    let lines = [
        ("comp", "compile completions"),
        ("compile --em", "--emit"),
        ("run --target cortex-m7", "cortex-m7 cortex-m7dp"),
    ];
    for (words, offers) in lines {
        let script = format!(
            "source planish.bash; COMP_WORDS=(planish {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _planish planish ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        run(folder.command("bash", "-c").arg(script)).prints(&format!("{offers}\n"));
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        folder.planish(&format!("completions {shell}")).exits(0).says("stack-limit");
    }
}
