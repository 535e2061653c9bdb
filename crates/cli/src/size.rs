//! A number of bytes, as the command line spells it.

/// Bytes, in decimal or hexadecimal, or a multiple of 1024 as `24K`, `2M` or `1GiB`.
pub fn size<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.to_ascii_uppercase();
    let units = [("K", 10), ("KIB", 10), ("M", 20), ("MIB", 20), ("G", 30), ("GIB", 30)];
    let scaled = units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((&text, 0));
    let number = digits.strip_prefix("0X").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    let number = number.map_err(|_| "expected a number of bytes, such as 4096, 24K or 2M")?;
    number.checked_mul(1 << shift).and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| "it is too large".to_owned())
}
