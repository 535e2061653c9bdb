//! Compiles generated modules as images, whose check is stricter than an object's.

use std::ops::Range;

use fastrand::Rng;
use planish::{OptLevel, Options, Output, Target, tooling};
use rayon::prelude::*;

use crate::{GENERATORS, pauses};

/// What has become of a module that did not compile cleanly.
pub enum Miss {
    /// It is no fit guest for an image, or is too large for the target.
    Unfit,
    Unproved(String),
}

/// The seed picks the generator, the target, the level and the flags.
fn compile(seed: u64, targets: &[Target]) -> Result<(), Miss> {
    let (mut choices, mut rng) = (Rng::with_seed(!seed), Rng::with_seed(seed));
    let generator = choices.choice(Vec::from_iter(GENERATORS.iter().filter(|it| it.name != "csmith")));
    let (generator, target) = generator.zip(choices.choice(targets)).expect("there are some of each");
    let level = [OptLevel::Speed, OptLevel::Size, OptLevel::Speed, OptLevel::Size, OptLevel::None][choices.usize(..5)];
    let [has_fuel, suspends, is_sparse] = [2, 3, 6].map(|odds| choices.u32(..odds) == 0);
    let program = (generator.generate)(&mut rng).map_err(|_| Miss::Unfit)?;
    let wasm = if suspends { pauses::with_pauses(program, &mut rng).map_err(|_| Miss::Unfit)? } else { program }.wasm;
    let options = Options::new(*target).output(Output::Image).opt_level(level).suspend(suspends);
    let options = if has_fuel { options.fuel(u64::MAX) } else { options };
    let options = if is_sparse { options.sparse(64 << 10) } else { options };
    let (messages, is_compiled) = match planish::compile(&wasm, &options) {
        Ok(image) => (image.warnings, true),
        Err(error) => (vec![error.to_string()], false),
    };
    match messages.into_iter().find(|message| message.contains(tooling::UNCERTIFIED)) {
        Some(message) => Err(Miss::Unproved(format!(
            "{} for {target} at {level:?}, fuel {has_fuel}, suspend {suspends}, sparse {is_sparse}: {message}",
            generator.name
        ))),
        None if is_compiled => Ok(()),
        None => Err(Miss::Unfit),
    }
}

pub fn campaign(seeds: Range<u64>, targets: &[Target]) -> Vec<(u64, Miss)> {
    seeds.into_par_iter().filter_map(|seed| Some((seed, compile(seed, targets).err()?))).collect()
}
