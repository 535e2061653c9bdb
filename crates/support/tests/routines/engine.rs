//! The two ways to run a routine.

use planish_support::Routine;
use wasmi::{Instance, Memory, Module, Store, Val, ValType};

pub trait Engine {
    fn new(routine: Routine) -> Self;
    /// Arguments past the routine's own are ignored. A routine with no result gives 0.
    fn call(&mut self, args: &[u64]) -> u64;
    fn memory(&mut self) -> &mut [u8];
}

pub struct Wasmi {
    store: Store<()>,
    memory: Memory,
    function: wasmi::Func,
    params: Vec<Val>,
    results: Vec<Val>,
}

impl Engine for Wasmi {
    fn new(routine: Routine) -> Wasmi {
        let mut store = Store::<()>::default();
        let module = Module::new(store.engine(), include_bytes!(concat!(env!("OUT_DIR"), "/routines.wasm"))).unwrap();
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let function = instance.get_func(&store, routine.name()).unwrap();
        let memory = instance.get_memory(&store, "memory").unwrap();
        let zero = |ty: &ValType| if *ty == ValType::I32 { Val::I32(0) } else { Val::I64(0) };
        let ty = function.ty(&store);
        let (params, results) = (ty.params().iter().map(zero).collect(), ty.results().iter().map(zero).collect());
        Wasmi { store, memory, function, params, results }
    }

    fn call(&mut self, args: &[u64]) -> u64 {
        for (param, &arg) in self.params.iter_mut().zip(args) {
            *param = if param.ty() == ValType::I32 { Val::I32(arg as i32) } else { Val::I64(arg as i64) };
        }
        self.function.call(&mut self.store, &self.params, &mut self.results).unwrap();
        match self.results[..] {
            [] => 0,
            [Val::I32(result)] => u64::from(result as u32),
            [Val::I64(result)] => result as u64,
            _ => panic!("a routine gives one integer at most"),
        }
    }

    fn memory(&mut self) -> &mut [u8] {
        self.memory.data_mut(&mut self.store)
    }
}
