//! Literals that the linker fills in, which QEMU cannot show.

use fastrand::Rng;
use planish_check::Reference::{Absolute, Call, Relative};
use planish_check::Section::{Code, Constants, Instance};
use planish_check::isa::{Isa, Pc};
use planish_check::thumb::Thumb;
use planish_check::{Fault, Image, Relocation};

use crate::common::image;
use crate::common::machine::Harness;
use crate::machine::{Board, machine};
use crate::snapshot;

/// `ldr r0, [pc, #4]`, whose literal is at offset 8.
const CODE: [u8; 16] = [0x01, 0x48, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0];

fn loaded(image: Image) -> Result<u32, Fault> {
    let mut rng = Rng::with_seed(0);
    let mut machine = machine(&snapshot::random(&mut rng), Default::default(), rng);
    Thumb::default().step(&image, Pc::at(0), &mut machine).map(|_| machine.registers[0].known().unwrap())
}

#[test]
fn a_literal_is_a_number_or_one_whole_address() {
    let relocated = |offset, reference| loaded(image(&CODE, &[Relocation { offset, reference }]));
    for section in [Code, Constants, Instance] {
        let address = Board::section_start(section) - 5;
        assert_eq!(relocated(8, Absolute(section, -5)), Ok(address));
        assert_eq!(relocated(8, Relative(section, -5)), Ok(address.wrapping_sub(Board::section_start(Code) + 8)));
    }
    for offset in (4..=12).filter(|&offset| offset != 8) {
        let expected = if offset % 4 == 0 { Ok(0x0403_0201) } else { Err(Fault::Relocation) };
        assert_eq!(relocated(offset, Absolute(Instance, 0)), expected, "{offset}");
    }
    assert_eq!(relocated(8, Call(0)), Err(Fault::Relocation));
    assert!(loaded(image(&CODE[..11], &[])).is_err());
    assert!(loaded(Image { is_word_aligned: false, ..image(&CODE, &[]) }).is_err());
}
