//! Parses a GPS receiver's sentences a byte at a time, as they would come from a serial port.
#![no_std]

use guest_support::draw;
use nmea0183::{ParseResult, Parser};

/// Each `#` stands for a digit.
const SENTENCES: [&[u8]; 4] = [
    b"GPRMC,1#2#3#.0##,A,5#4#.####,N,03#4#.####,E,#.##,1##.##,1#072#,,,A",
    b"GPGGA,1#2#3#.00,4#2#.######,N,01#1#.######,W,1,0#,0.#,1##.#,M,4#.#,M,,",
    b"GPVTG,0##.#,T,,,1#.#,N,2#.#,K,A",
    b"GPGSV,3,1,1#,0#,4#,1##,3#,1#,2#,0##,4#,2#,6#,2##,2#,3#,1#,1##,3#",
];

fn summary(sentence: ParseResult) -> Option<u32> {
    Some(match sentence {
        ParseResult::RMC(Some(fix)) => fix.latitude.seconds.to_bits() ^ fix.speed.as_knots().to_bits(),
        ParseResult::GGA(Some(fix)) => fix.longitude.seconds.to_bits() ^ u32::from(fix.sat_in_use),
        ParseResult::VTG(Some(track)) => track.speed.as_knots().to_bits(),
        ParseResult::GSV(Some(view)) => view.sat_in_view.into(),
        _ => return None,
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn run(mut seed: u32) -> u32 {
    let (mut parser, mut hash, mut line) = (Parser::new(), 0u32, [0; 80]);
    for index in 0..200 {
        let pattern = SENTENCES[index % SENTENCES.len()];
        let mut checksum = 0;
        line[0] = b'$';
        for (slot, &byte) in line[1..].iter_mut().zip(pattern) {
            *slot = if byte == b'#' { b'1' + (draw(&mut seed) % 9) as u8 } else { byte };
            checksum ^= *slot;
        }
        let [high, low] = [checksum >> 4, checksum & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)]);
        let line = &mut line[..pattern.len() + 6];
        line[pattern.len() + 1..].copy_from_slice(&[b'*', high, low, b'\r', b'\n']);
        let parsed = line.iter().find_map(|&byte| parser.parse_from_byte(byte));
        let Some(summary) = parsed.and_then(Result::ok).and_then(summary) else { return 0 };
        hash = hash.wrapping_mul(31).wrapping_add(summary);
    }
    hash
}
