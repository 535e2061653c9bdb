//! What a faulty compiler or a hostile sender could do to an image. A real firmware has no need of this file.

/// Turns the branch of the first bounds check before a load of a byte into no-ops, and makes the checksum right again.
pub fn cut_bounds_check(image: &[u8]) -> Vec<u8> {
    const NOP: u16 = 0xbf00;
    let is_cmp = |first: u16, second: u16| first & 0xfbf0 == 0xf1b0 && second & 0x8f00 == 0x0f00;
    let is_ldrb_from_r7 = |half: u16| half & 0xfe38 == 0x5c38;

    let (summed, _) = image.split_last_chunk::<4>().expect("an image ends with its checksum");
    let mut halves = Vec::from_iter(summed.as_chunks().0.iter().map(|&half| u16::from_le_bytes(half)));
    let branch = (0..halves.len()).find_map(|at| match halves[at..] {
        // A `bhs` has a narrow form and a wide one.
        [a, b, bhs, load, ..] if is_cmp(a, b) && bhs & 0xff00 == 0xd200 && is_ldrb_from_r7(load) => {
            Some(at + 2..at + 3)
        }
        [a, b, bhs, _, load, ..] if is_cmp(a, b) && bhs & 0xfbc0 == 0xf080 && is_ldrb_from_r7(load) => {
            Some(at + 2..at + 4)
        }
        _ => None,
    });
    halves[branch.expect("the code has such a check")].fill(NOP);

    let mut forged = Vec::from_iter(halves.into_iter().flat_map(u16::to_le_bytes));
    forged.extend(planish_image::checksum(&forged).to_le_bytes());
    forged
}
