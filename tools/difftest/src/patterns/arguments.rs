//! Chooses arguments by trying them in the interpreter. If one value of an argument returns and another traps,
//! bisection finds the boundary between them, and the calls use the values on both sides of it.

use anyhow::{Context, Result};
use fastrand::Rng;
use planish_run::Value;
use wasmi::{Config, Engine, Instance, Module, Store, TrapCode, TypedFunc};

use super::expressions::{Int, edge};
use super::storage::RENEW;
use super::{DATA_BYTES, FUEL, PAGE};
use crate::Call;

const ROUNDS: usize = 4;

/// `$p`, `$q`, `$n`, `$x` and `$w`.
type Arguments = [i64; 5];

struct Prober {
    store: Store<()>,
    renew: TypedFunc<(), ()>,
}

type Export = TypedFunc<(i32, i32, i32, i32, i64), i32>;

pub fn choose(rng: &mut Rng, wasm: &[u8], exports: &[String], first_bytes: i64) -> Result<Vec<Call>> {
    let engine =
        Engine::new(Config::default().consume_fuel(true).wasm_custom_page_sizes(true).wasm_wide_arithmetic(true));
    let module = Module::new(&engine, wasm)?;
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &module, &[])?;
    let mut prober = Prober { renew: instance.get_typed_func(&store, RENEW)?, store };
    let (mut chosen, mut aligned) = (Vec::new(), Vec::new());
    for name in exports.iter().cycle().take(ROUNDS * exports.len()) {
        let export = instance.get_typed_func(&prober.store, name)?;
        let round = prober.round(rng, export, first_bytes)?;
        aligned.extend(round.first().map(|&[p, q, n, x, w]| (name, export, [p & !3, q & !3, n, x, w])));
        chosen.extend(round.into_iter().map(|arguments| (name, arguments)));
    }
    // Three pointers in four are misaligned, so few calls would pass every test of alignment.
    for (name, export, arguments) in aligned.into_iter().take(2 * exports.len()) {
        chosen.extend(prober.returns(export, arguments)?.map(|_| (name, arguments)));
    }
    let call = |(name, [p, q, n, x, w]): (&String, Arguments)| {
        let words = [p, q, n, x].map(|word| Value::I32(word as i32));
        Call { export: name.clone(), arguments: words.into_iter().chain([Value::I64(w)]).collect() }
    };
    Ok(chosen.into_iter().map(call).collect())
}

fn draw(rng: &mut Rng, bytes: i64) -> Arguments {
    let near = rng.i64(32..DATA_BYTES);
    let p = [near, near, bytes - near, bytes - near, bytes / 2][rng.usize(..5)];
    let q = [p, p + rng.i64(-9..=9), rng.i64(32..DATA_BYTES), bytes - DATA_BYTES][rng.usize(..4)];
    [p, q, rng.i64(0..20), edge(rng, Int::I32), edge(rng, Int::I64)]
}

impl Prober {
    /// Whether a call returns or traps, if it ends.
    fn returns(&mut self, export: Export, [p, q, n, x, w]: Arguments) -> Result<Option<bool>> {
        self.store.set_fuel(FUEL / 2)?;
        let outcome = export.call(&mut self.store, (p as i32, q as i32, n as i32, x as i32, w));
        self.store.set_fuel(FUEL)?;
        self.renew.call(&mut self.store, ())?;
        Ok(match outcome {
            Ok(_) => Some(true),
            Err(error) => (error.as_trap_code().context(error.to_string())? != TrapCode::OutOfFuel).then_some(false),
        })
    }

    fn round(&mut self, rng: &mut Rng, export: Export, bytes: i64) -> Result<Vec<Arguments>> {
        let mut trapping = None;
        for _ in 0..4 {
            let arguments = draw(rng, bytes);
            match self.returns(export, arguments)? {
                Some(true) => return self.cross_an_edge(rng, export, bytes, arguments),
                Some(false) => trapping = Some(arguments),
                None => {}
            }
        }
        Ok(Vec::from_iter(trapping))
    }

    /// Starts from arguments with which the export returns.
    fn cross_an_edge(&mut self, rng: &mut Rng, export: Export, bytes: i64, start: Arguments) -> Result<Vec<Arguments>> {
        // The second end is that of a memory that has grown.
        let mut extremes =
            [(0, bytes), (0, bytes + PAGE), (0, -64), (1, bytes), (1, -64), (2, 300), (2, -2), (2, start[2] / 2)];
        rng.shuffle(&mut extremes);
        for (index, mut bad) in extremes {
            let with = |value: i64| std::array::from_fn(|at| if at == index { value } else { start[at] });
            if self.returns(export, with(bad))? != Some(false) {
                continue;
            }
            let mut good = start[index];
            while (good - bad).abs() > 1 {
                let middle = good.midpoint(bad);
                *if self.returns(export, with(middle))? == Some(true) { &mut good } else { &mut bad } = middle;
            }
            // Further on, a loop traps partway.
            let beyond = rng.bool().then(|| bad + (bad - good) * rng.i64(1..24));
            return Ok([Some(good), Some(bad), beyond].into_iter().flatten().map(with).collect());
        }
        Ok(vec![start, draw(rng, bytes)])
    }
}
