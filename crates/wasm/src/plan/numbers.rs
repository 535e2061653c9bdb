//! Read-only arrays of numbers, each as narrow as its largest number allows.

use planish_ir::{DataContents, DataId, Program};

use crate::Config;

#[derive(Clone, Copy)]
pub struct Numbers {
    pub data: DataId,
    /// The width of one number: 1, 2 or 4.
    pub bytes: u8,
}

impl Numbers {
    pub fn new(config: &Config, program: &mut Program, name: &str, numbers: &[u32]) -> Numbers {
        let bytes = match numbers.iter().max() {
            None | Some(0..=0xff) => 1,
            Some(0x100..=0xffff) => 2,
            Some(_) => 4,
        };
        let contents = numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(bytes.into())).collect();
        Numbers { data: config.add_data(program, name, DataContents::Table(contents), bytes.into()), bytes }
    }
}
