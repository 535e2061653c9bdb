//! The flags that give a WASI program its variables and folders.

use clap::Args;
use planish_native::Folder;

#[derive(Args)]
pub struct Grants {
    /// Give the program this variable, and with no VALUE the one that planish has
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Let the program use the files in this folder, under the path GUEST, or with :ro just read them; only on this
    /// machine
    #[arg(long = "dir", value_name = "HOST[::GUEST][:ro]", value_parser = folder)]
    pub folders: Vec<Folder>,
}

impl Grants {
    /// A name that is given twice has its last value.
    pub fn environment(&self) -> Vec<(String, String)> {
        let mut variables: Vec<(String, String)> = Vec::new();
        for variable in &self.env {
            variables.retain(|(name, _)| *name != variable.0);
            variables.push(variable.clone());
        }
        variables
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("the name is empty".to_owned()),
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Ok((text.to_owned(), std::env::var(text).map_err(|error| error.to_string())?)),
    }
}

fn folder(text: &str) -> Result<Folder, &'static str> {
    let (host, last) = text.split_once("::").map_or((None, text), |(host, guest)| (Some(host), guest));
    let (guest, read_only) = match last.rsplit_once(':') {
        Some((path, "ro" | "rw")) if path.ends_with(':') => return Err("ro and rw follow a single colon"),
        Some((path, mode @ ("ro" | "rw"))) => (path, mode == "ro"),
        _ => (last, false),
    };
    match (host.unwrap_or(guest), guest) {
        ("", _) | (_, "") => Err("a path is empty"),
        (host, guest) => Ok(Folder { host: host.into(), guest: guest.to_owned(), read_only }),
    }
}
