//! The profile file, which `docs/profiles.md` describes. It is a stored format: a change to it, to the key or to the order
//! of the counters raises [`VERSION`], and each earlier version stays readable.

use super::Survey;
use crate::Error;

const MAGIC: &[u8; 8] = b"planprof";
const VERSION: u32 = 1;
/// The magic, the version, the key and the number of counters.
const HEADER_WORDS: usize = 5;

/// The offset in the file of a counter.
pub(crate) fn counter_offset(counter: u32) -> u32 {
    4 * (HEADER_WORDS as u32 + counter)
}

/// The length of a file with so many counters. A checksum follows them.
pub(crate) fn file_bytes(counters: u32) -> u64 {
    4 * (HEADER_WORDS as u64 + u64::from(counters) + 1)
}

pub(crate) fn header(survey: &Survey) -> [u32; HEADER_WORDS] {
    let magic = u64::from_le_bytes(*MAGIC);
    [magic as u32, (magic >> 32) as u32, VERSION, survey.key, survey.counters]
}

/// The CRC-32 of all of a file but its last word.
pub fn checksum(file: &[u8]) -> u32 {
    crc32fast::hash(&file[..file.len().saturating_sub(4)])
}

/// Makes a file of an instance's counts, by writing the checksum. The header's `NAME_profile` does the same.
pub fn seal(mut file: Vec<u8>) -> Vec<u8> {
    let checksum = checksum(&file);
    file.last_chunk_mut().into_iter().for_each(|last| *last = checksum.to_le_bytes());
    file
}

/// A module's profile, with a value from `count` for each counter.
pub fn write(survey: &Survey, count: impl FnMut() -> u32) -> Vec<u8> {
    let counts = std::iter::repeat_with(count).take(survey.counters as usize);
    seal(header(survey).into_iter().chain(counts).chain([0]).flat_map(u32::to_le_bytes).collect())
}

/// The counts in a file, if it is a whole profile of the surveyed module.
pub(crate) fn read(file: &[u8], survey: &Survey) -> Result<Vec<u32>, Error> {
    let refuse = |message: String| Err(Error::Profile { message });
    if file.is_empty() {
        return refuse("is empty".to_owned());
    }
    if !file.starts_with(MAGIC) && !MAGIC.starts_with(file) {
        return refuse("is not one of planish's; make one with `planish run --save-profile`".to_owned());
    }
    let words = Vec::from_iter(file.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    if let Some(version) = words.get(2).filter(|&&version| version > VERSION) {
        return refuse(format!("has format version {version}, and this planish reads only up to version {VERSION}"));
    }
    let [_, _, version, key, counters, ref counts @ .., stated_checksum] = words[..] else {
        return refuse(format!("is truncated: it has only {} bytes", file.len()));
    };
    let (found, expected) = (file.len() as u64, file_bytes(counters));
    if found != expected {
        let fault = if found < expected { "truncated" } else { "damaged" };
        return refuse(format!("is {fault}: it has {found} bytes, and its header says {expected}"));
    }
    if stated_checksum != checksum(file) || version != VERSION {
        return refuse("is damaged: its contents do not match its checksum".to_owned());
    }
    if (key, counters) != (survey.key, survey.counters) {
        return refuse("is of another module, or of another build of this one; record it again".to_owned());
    }
    Ok(counts.to_vec())
}
