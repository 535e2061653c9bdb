//! Calls into a module's code, and answers the calls that come out of it.

use std::cell::RefCell;
use std::mem::transmute;
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::{slice, thread};

use planish_ir::Trap;
use planish_run::{Ending, Error, Module, Run, TrapAddress, Value};
use planish_wasm::profile::format;
use planish_wasm::{Abi, FuncType, Interface, ItemType, Memory, MemoryPlace, Slots, ValueType};

use crate::link::ImageLayout;
use crate::pages::Pages;
use crate::wasi::Wasi;

/// Under the direct ABI these take no instance. Passing one anyway is harmless in the C conventions of both
/// architectures.
type Init = unsafe extern "C" fn(instance: *mut u8) -> u32;
type Deinit = unsafe extern "C" fn(instance: *mut u8);
type Export = unsafe extern "C" fn(instance: *mut u8, slots: *mut u64) -> u32;

/// The state that the module's imports and its trap handler use. It lives as long as the instance.
pub struct Guest {
    interface: Interface,
    instance: *mut u8,
    init: *mut u8,
    wasi: Wasi,
    /// Why an import stopped the guest.
    stop: Option<Ending>,
    report: Sender<Result<Run, Error>>,
}

thread_local! {
    static GUEST: RefCell<Option<Guest>> = const { RefCell::new(None) };
}

/// The guest's code never runs while this is borrowed.
fn with_guest<T>(action: impl FnOnce(&mut Guest) -> T) -> T {
    GUEST.with_borrow_mut(|guest| action(guest.as_mut().expect("only a running guest calls the host")))
}

impl Guest {
    /// Instantiates the module on this thread, calls each export with its arguments, and reports the ending.
    pub fn run(module: Module, wasi: Wasi, calls: Vec<(usize, Vec<Value>)>, report: Sender<Result<Run, Error>>) {
        let ending = Guest::load_and_call(&module, wasi, calls, report.clone());
        GUEST.set(None);
        // Sending fails only if the receiver has timed out and gone.
        let _ = report.send(ending.map_err(|error| Error::Failed(format!("cannot load the object: {error}"))));
    }

    fn load_and_call(
        module: &Module,
        wasi: Wasi,
        calls: Vec<(usize, Vec<Value>)>,
        report: Sender<Result<Run, Error>>,
    ) -> Result<Run, Box<dyn std::error::Error>> {
        let interface = &module.interface;
        let layout = ImageLayout::new(&module.artifacts.code, host_function)?;
        let pages = Pages::load(&layout)?;
        let find = |name: &str| layout.find(name).map(|offset| pages.at(offset));
        let generated = |suffix: &str| find(&format!("{}_{suffix}", interface.name));

        let mut storage: Vec<u64>;
        let instance = match interface.abi {
            Abi::Instance => {
                storage = vec![0; interface.instance_bytes as usize / size_of::<u64>()];
                storage.as_mut_ptr().cast()
            }
            Abi::Direct => generated("state")?,
        };
        let entries = calls.iter().map(|&(export, _)| find(&interface.exports[export].c_name));
        let (entries, init, deinit) =
            (entries.collect::<Result<Vec<_>, _>>()?, generated("init")?, generated("deinit")?);
        GUEST.set(Some(Guest { interface: interface.clone(), instance, init, wasi, stop: None, report }));

        // SAFETY: the symbol has this type, and the instance has the size and the alignment that it needs.
        let mut code = unsafe { transmute::<*mut u8, Init>(init)(instance) };
        let mut ending = Ending::Instantiated;
        for ((export, arguments), entry) in calls.into_iter().zip(entries) {
            if code != 0 {
                break;
            }
            let ty = function_type(&interface.exports[export].ty);
            let layout = Slots::new(ty, interface.pointer_bytes);
            let mut slots = to_slots(&layout, &arguments);
            // SAFETY: an export is boxed, the instance is initialized, and there is a slot for each argument and
            // each result. No argument is a funcref but null, and an externref is never followed.
            code = unsafe { transmute::<*mut u8, Export>(entry)(instance, slots.as_mut_ptr()) };
            ending = Ending::Returned(from_slots(&layout, &ty.results, &slots));
        }
        // SAFETY: the symbol has this type, and may be called however initialization ended.
        unsafe { transmute::<*mut u8, Deinit>(deinit)(instance) };
        Ok(with_guest(|guest| Run {
            peak_ram: None,
            ending: if code == 0 { ending } else { guest.ending(code) },
            profile: guest.profile(),
        }))
    }

    fn profile(&self) -> Option<Vec<u8>> {
        let file = self.interface.profile?;
        // SAFETY: the interface names bytes of the instance, whose storage starts as zeros, and the guest is not running.
        let bytes = unsafe { slice::from_raw_parts(self.instance.add(file.offset as usize), file.bytes as usize) };
        Some(format::seal(bytes.to_vec()))
    }

    fn ending(&mut self, code: u32) -> Ending {
        let address = |field| TrapAddress { trap: self.word(field).addr() as u64, init: self.init.addr() as u64 };
        let address = self.interface.trap_address.map(address);
        Ending::of_code(code, address).or(self.stop.take()).expect("a code is a trap's, or comes from an import")
    }

    fn word(&self, field: u32) -> *mut u8 {
        // SAFETY: the interface names aligned words of the instance, whose storage starts as zeros.
        unsafe { self.instance.add(field as usize).cast::<*mut u8>().read() }
    }

    /// Where address 0 of the first memory lies now, and the address at which it ends.
    fn memory(&self) -> Option<(*mut u8, usize)> {
        let &Memory { place: MemoryPlace::Mapped { data, initial, size }, first, .. } =
            self.interface.memories.first()?
        else {
            return None;
        };
        let bytes = size.map_or(initial as usize, |size| self.word(size).addr());
        Some((self.word(data).wrapping_sub(first as usize), first as usize + bytes))
    }
}

fn slot_count(ty: ValueType) -> usize {
    if ty == ValueType::V128 { 2 } else { 1 }
}

/// A word of this host is a whole slot, so every value starts one.
fn slots_at(offset: u32, ty: ValueType) -> Range<usize> {
    let first = offset as usize / size_of::<u64>();
    first..first + slot_count(ty)
}

fn to_slots(layout: &Slots, arguments: &[Value]) -> Vec<u64> {
    let mut slots = vec![0; layout.bytes as usize / size_of::<u64>()];
    for (&offset, value) in layout.params.iter().zip(arguments) {
        for (word, slot) in slots[slots_at(offset, value.ty())].iter_mut().enumerate() {
            *slot = (value.to_bits() >> (64 * word)) as u64;
        }
    }
    slots
}

fn from_slots(layout: &Slots, results: &[ValueType], slots: &[u64]) -> Vec<Value> {
    let value = |(&offset, &ty): (&u32, &ValueType)| {
        Value::from_bits(ty, slots[slots_at(offset, ty)].iter().rfold(0, |bits, &word| bits << 64 | u128::from(word)))
    };
    layout.results.iter().zip(results).map(value).collect()
}

fn function_type(ty: &ItemType) -> &FuncType {
    let ItemType::Function(ty) = ty else { unreachable!("only functions are called") };
    ty
}

/// Every [`Interface::BOXED_IMPORT`]. They are all WASI's, so their values are integers, a slot each.
unsafe extern "C" fn serve_import(slots: *mut u64, import: u32) -> u32 {
    with_guest(|guest| {
        let import = &guest.interface.imports[import as usize];
        // SAFETY: the caller has a slot for each argument. It wrote only the low half for an i32, but to Rust,
        // what machine code leaves in memory is initialized.
        let arguments = unsafe { slice::from_raw_parts(slots, function_type(&import.ty).params.len()) };
        // SAFETY: so many bytes of the mapping are open, and the guest, which alone shares them, is waiting.
        let memory = guest.memory().map(|(start, bytes)| unsafe { slice::from_raw_parts_mut(start, bytes) });
        match guest.wasi.call(&import.field, arguments, memory.unwrap_or_default()) {
            Ok(errno) => {
                // SAFETY: the caller has at least one slot, and the arguments are no longer read.
                unsafe { slots.write(errno.cast_unsigned().into()) };
                0
            }
            Err(ending) => {
                guest.stop = Some(ending);
                Trap::FIRST_HOST_CODE
            }
        }
    })
}

/// [`Interface::TRAP_HANDLER`]. It must not return, and Rust cannot jump over the guest's frames.
extern "C" fn handle_trap(code: u32) -> ! {
    with_guest(|guest| {
        let ending = guest.ending(code);
        // Sending fails only if the receiver has timed out and gone.
        let _ = guest.report.send(Ok(Run { ending, profile: guest.profile(), peak_ram: None }));
    });
    loop {
        thread::park();
    }
}

/// The address of each function that an object may need.
fn host_function(name: &str) -> Option<usize> {
    let address = match name {
        _ if name.starts_with(Interface::BOXED_IMPORT) => serve_import as *const (),
        Interface::TRAP_HANDLER => handle_trap as *const (),
        "memcpy" => libc::memcpy as *const (),
        "memmove" => libc::memmove as *const (),
        "memset" => libc::memset as *const (),
        "mmap" => libc::mmap as *const (),
        "mprotect" => libc::mprotect as *const (),
        "mremap" => libc::mremap as *const (),
        "getauxval" => libc::getauxval as *const (),
        "getpid" => libc::getpid as *const (),
        "getrlimit" => libc::getrlimit as *const (),
        "pthread_attr_destroy" => libc::pthread_attr_destroy as *const (),
        "pthread_attr_getstack" => libc::pthread_attr_getstack as *const (),
        "pthread_getattr_np" => libc::pthread_getattr_np as *const (),
        "pthread_getcpuclockid" => libc::pthread_getcpuclockid as *const (),
        "pthread_self" => libc::pthread_self as *const (),
        "munmap" => libc::munmap as *const (),
        "pthread_mutex_lock" => libc::pthread_mutex_lock as *const (),
        "pthread_mutex_unlock" => libc::pthread_mutex_unlock as *const (),
        "raise" => libc::raise as *const (),
        "sigaction" => libc::sigaction as *const (),
        "sigprocmask" => libc::sigprocmask as *const (),
        _ => return None,
    };
    Some(address.expose_provenance())
}
