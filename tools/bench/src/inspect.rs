//! Shows where a firmware's cycles go.

use anyhow::{Context, Result};
use planish_meter::Profile;

const SHOWN: usize = 20;

/// The annotation of `function`, or else a summary.
pub fn report(profile: &Profile, function: Option<&String>) -> Result<String> {
    function.map_or_else(|| Ok(summary(profile)), |function| annotation(profile, function))
}

/// `text` if the profile has cycles to show.
fn of_cycles(profile: &Profile, text: String) -> String {
    if profile.is_modelled() { text } else { String::new() }
}

fn summary(profile: &Profile) -> String {
    let (total, heading) = (profile.total(), of_cycles(profile, "     cycles".into()));
    let mut text = of_cycles(profile, format!("{} modelled cycles, ", total.cycles));
    text += &format!("{} instructions\n", total.instructions);
    for (title, shares) in [("function", profile.by_function()), ("mnemonic", profile.by_mnemonic())] {
        text += &format!("\n share{heading}  instructions  {title}\n");
        text.extend(shares.iter().take(SHOWN).map(|(name, cost)| {
            let share = 100.0 * cost.cycles as f64 / total.cycles as f64;
            format!(
                "{share:5.1}%{} {:13}  {name}\n",
                of_cycles(profile, format!(" {:10}", cost.cycles)),
                cost.instructions
            )
        }));
    }
    text
}

/// Routes decorate names differently, so `wanted` picks the costliest function whose name contains it.
fn annotation(profile: &Profile, wanted: &str) -> Result<String> {
    let (name, listing) = match profile.annotate(wanted) {
        Some(listing) => (wanted, listing),
        None => {
            let found = profile.by_function().into_iter().find(|(name, _)| name.contains(wanted));
            let found = found.and_then(|(name, _)| Some((name, profile.annotate(name)?)));
            found.with_context(|| format!("no function that ran has {wanted} in its name; it may have been inlined"))?
        }
    };
    Ok(format!("      runs{}   address  {name}\n{listing}", of_cycles(profile, "     cycles".into())))
}
