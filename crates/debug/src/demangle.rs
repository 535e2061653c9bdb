//! Rust's and C++'s symbols as their authors wrote them.

use std::fmt::{self, Write};

/// The limit on a demangled name. A short symbol can expand to any length.
const LONGEST: usize = 4096;

/// Demangles a Rust or C++ symbol. Any other name is returned unchanged.
pub fn demangle(name: &str) -> String {
    let mut text = Bounded(String::new());
    let written = if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}")
    } else if let Some(Ok(cpp)) = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name)) {
        cpp.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new())
    } else {
        Err(fmt::Error)
    };
    written.map_or_else(|_| name.to_owned(), |()| text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > LONGEST { Err(fmt::Error) } else { self.0.write_str(more) }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn both_languages_are_known_and_other_names_stay() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_RNvCs1234_5guest6filter"), "guest::filter");
        assert_eq!(demangle("_ZN3dsp3firEPfi"), "dsp::fir(float*, int)");
        for plain in ["main", "i", "_Z", "_ZN", ""] {
            assert_eq!(demangle(plain), plain);
        }
    }
}
