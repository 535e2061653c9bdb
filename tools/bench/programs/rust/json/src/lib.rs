//! Writes telemetry reports as JSON and reads them back.
#![no_std]

use guest_support::mix;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, PartialEq)]
enum State {
    Idle,
    Sampling,
    Fault,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Reading<'a> {
    sensor: &'a str,
    value: f32,
    raw: i16,
    error: Option<u8>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Report<'a> {
    device: &'a str,
    time: u64,
    state: State,
    charging: bool,
    readings: [Reading<'a>; 4],
}

fn report(index: u16) -> Report<'static> {
    let mut raw = index as i16;
    Report {
        device: "greenhouse-north-7",
        time: 1_700_000_000_000 + u64::from(index) * 60_001,
        state: match index % 3 {
            0 => State::Idle,
            1 => State::Sampling,
            _ => State::Fault,
        },
        charging: index % 2 == 0,
        readings: ["temperature", "humidity", "pressure", "light"].map(|sensor| {
            raw = raw.wrapping_mul(997).wrapping_add(13);
            Reading { sensor, value: f32::from(raw) / 100.0, raw, error: (raw % 5 == 0).then_some(raw as u8) }
        }),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn run(seed: u32) -> u32 {
    let mut buffer = [0; 512];
    let mut hash = 0;
    for index in 0..64 {
        let sent = report((seed as u16).wrapping_mul(64).wrapping_add(index));
        let Ok(length) = serde_json_core::to_slice(&sent, &mut buffer) else { return 0 };
        match serde_json_core::from_slice::<Report>(&buffer[..length]) {
            Ok((received, _)) if received == sent => hash = mix(hash, &buffer[..length]),
            _ => return 0,
        }
    }
    hash
}
