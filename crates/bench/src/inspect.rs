//! Shows where a firmware's cycles go.

use anyhow::{Context, Result};
use planish_meter::Profile;

const SHOWN: usize = 20;

pub fn summary(profile: &Profile) -> String {
    let total = profile.total();
    let mut text = format!("{} modelled cycles, {} instructions\n", total.cycles, total.instructions);
    for (title, shares) in [("function", profile.by_function()), ("mnemonic", profile.by_mnemonic())] {
        text += &format!("\n share     cycles  instructions  {title}\n");
        text.extend(shares.iter().take(SHOWN).map(|(name, cost)| {
            let share = 100.0 * cost.cycles as f64 / total.cycles as f64;
            format!("{share:5.1}% {:10} {:13}  {name}\n", cost.cycles, cost.instructions)
        }));
    }
    text
}

/// Routes decorate names differently, so a part of a name stands for the dearest function that has it.
pub fn annotation(profile: &Profile, wanted: &str) -> Result<String> {
    let (name, listing) = match profile.annotate(wanted) {
        Some(listing) => (wanted, listing),
        None => {
            let found = profile.by_function().into_iter().find(|(name, _)| name.contains(wanted));
            let found = found.and_then(|(name, _)| Some((name, profile.annotate(name)?)));
            found.with_context(|| format!("no function that ran has {wanted} in its name; it may have been inlined"))?
        }
    };
    Ok(format!("      runs     cycles   address  {name}\n{listing}"))
}
