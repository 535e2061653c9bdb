//! Runs each form of the idioms over sweeps of inputs, and compares checksums with the host's.

use anyhow::{Context, Result, ensure};
use planish::Options;
use planish_run::{Command, Executor, Module, Outcome, Value};

use super::firing::{self, Rewrite};
use super::idioms::{Addressing, Direction, LOCALS, SPELLINGS, Spelling};
use super::oracle::{HASH_FACTOR, HASH_ROTATION, Sweep};

/// Where the inputs and the results lie. They are arguments, so that the compiler cannot know them.
const BUFFERS: [u32; 2] = [0x100, 0x1200];

/// One way to write a conversion.
pub struct Form {
    pub name: String,
    direction: Direction,
    rewrite: Rewrite,
    addressing: Addressing,
    statements: String,
}

impl Form {
    pub fn all(direction: Direction) -> Vec<Form> {
        let form = |name: &str, rewrite, addressing, statements| Form {
            name: format!("{direction:?}, {name}"),
            direction,
            rewrite,
            addressing,
            statements,
        };
        let scalar = |name: String, statements| form(&name, Rewrite::Scalar, Addressing::PLAIN, statements);
        let mut forms = Vec::from(SPELLINGS.map(|spelling| {
            scalar(format!("scalar with selects ({spelling:?})"), direction.spelled(spelling).scalar())
        }));
        let clang = direction.spelled(Spelling::Clang);
        forms.push(scalar("scalar with branches".to_owned(), clang.with(clang.term.clone().with_branches()).scalar()));
        for (name, is_memory64, spelling, order) in [
            ("four lanes, 32-bit memory", false, Spelling::ClangBits, [3, 2, 1, 0]),
            ("four lanes, 64-bit memory", true, Spelling::Clang, [0, 1, 2, 3]),
        ] {
            let addressing = Addressing { is_memory64, adds: !is_memory64 };
            forms.push(form(name, Rewrite::Packed, addressing, direction.spelled(spelling).lanes(addressing, order)));
        }
        forms.push(form("vectorized", Rewrite::Packed, Addressing::PLAIN, direction.vectorized().vector()));
        forms
    }

    /// Its export takes the buffers and a [`Sweep`], and gives the checksum.
    fn module(&self) -> String {
        let (ty, block, (from_bytes, to_bytes)) =
            (self.addressing.ty(), Sweep::BLOCK as usize, self.direction.widths());
        // The statements run for every `stride`th element, with both pointers at it.
        let each = |stride: usize, statements: &str| {
            format!(
                "    (local.set $from (local.get $inputs)) (local.set $to (local.get $results)) (local.set $left (i32.const {block}))
    (loop $element
{statements}
      (local.set $from ({ty}.add (local.get $from) ({ty}.const {})))
      (local.set $to ({ty}.add (local.get $to) ({ty}.const {})))
      (br_if $element (local.tee $left (i32.sub (local.get $left) (i32.const {stride})))))\n",
                stride * from_bytes,
                stride * to_bytes
            )
        };
        let store = if self.direction == Direction::Narrow { "i32.store" } else { "i32.store16" };
        let fill = format!(
            "({store} (local.get $from) (local.get $next)) (local.set $next (i32.add (local.get $next) (local.get $step)))"
        );
        let mix = format!(
            "(local.set $hash (i64.mul (i64.const {HASH_FACTOR:#x})
        (i64.rotl (i64.xor (local.get $hash) (i64.load (local.get $to))) (i64.const {HASH_ROTATION}))))"
        );
        let passes = [
            each(1, &fill),
            each(if self.rewrite == Rewrite::Packed { 4 } else { 1 }, &self.statements),
            if self.direction == Direction::Widen { each(1, CLEAR_OPEN_BITS) } else { String::new() },
            each(8 / to_bytes, &mix),
        ];
        format!(
            "(module (memory {ty} 1 1)
  (func (export \"sweep\") (param $inputs {ty}) (param $results {ty}) (param $next i32) (param $step i32) (param $count i32)
    (result i64) (local $from {ty}) (local $to {ty}) (local $left i32) (local $hash i64) {LOCALS}
    (loop $block
{}    (br_if $block (local.tee $count (i32.sub (local.get $count) (i32.const {block})))))
    (local.get $hash)))\n",
            passes.concat()
        )
    }

    fn commands(&self, module: usize, sweeps: &[(Sweep, u64)]) -> Vec<Command> {
        let word = |word: u32| Value::I32(word.cast_signed());
        let address = |at: u32| if self.addressing.is_memory64 { Value::I64(at.into()) } else { word(at) };
        let call = |(Sweep { first, step, count }, _): &(Sweep, u64)| {
            let arguments = BUFFERS.map(address).into_iter().chain([*first, *step, *count].map(word)).collect();
            Command::Call { module, export: 0, arguments }
        };
        [Command::Instantiate { module, imports: Vec::new() }].into_iter().chain(sweeps.iter().map(call)).collect()
    }

    pub fn require_rewrite(&self, options: &Options) -> Result<()> {
        firing::require(&self.module(), options, self.direction, self.rewrite)
    }

    /// Each sweep comes with its right checksum.
    pub fn require_bits(&self, executor: &dyn Executor, options: &Options, sweeps: &[(Sweep, u64)]) -> Result<()> {
        let module = Module::compile(self.module().as_bytes(), options.clone())?;
        let outcomes = executor.execute("f16", &[module], &self.commands(0, sweeps))?;
        for (at, (sweep, checksum)) in sweeps.iter().enumerate() {
            let found = outcomes.get(at + 1).or(outcomes.last()).context("nothing ran")?;
            let expected = Outcome::Returned(vec![Value::I64(checksum.cast_signed())]);
            ensure!(*found == expected, "{sweep:#010x?}: expected {expected}, got {found}");
        }
        Ok(())
    }
}

/// Clears the bits of a widened NaN that the standard leaves open, as the oracle does.
const CLEAR_OPEN_BITS: &str = "
      (local.set $w (i32.and (local.tee $s (i32.load16_s (local.get $from))) (i32.const 0x7fff)))
      (if (i32.gt_u (local.get $w) (i32.const 0x7c00)) (then
        (i32.store (local.get $to) (i32.and (i32.load (local.get $to)) (i32.or
          (i32.and (local.get $s) (i32.const 0x80000000))
          (select (i32.const 0x7fffffff) (i32.const 0x7fc00000) (i32.eq (local.get $w) (i32.const 0x7e00))))))))";
