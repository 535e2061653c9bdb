//! How a call fails, and WASI's numbers for that.

use rustix::io::Errno;

use crate::Stop;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Errno(Errno),
    /// The descriptor lacks a right. POSIX has no errno for this.
    NotCapable,
    Stop(Stop),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        Failure::Errno(errno)
    }
}

impl Failure {
    pub fn code(self) -> std::result::Result<u16, Stop> {
        match self {
            Failure::Errno(errno) => Ok(code(errno)),
            Failure::NotCapable => Ok(76),
            Failure::Stop(stop) => Err(stop),
        }
    }
}

/// An error that only Linux has becomes `EIO`.
pub fn code(errno: Errno) -> u16 {
    macro_rules! errnos {
        ($($name:ident)*) => { [$(Errno::$name),*] };
    }
    const FROM_ONE: [Errno; 75] = errnos! {
        TOOBIG ACCESS ADDRINUSE ADDRNOTAVAIL AFNOSUPPORT AGAIN ALREADY BADF BADMSG BUSY
        CANCELED CHILD CONNABORTED CONNREFUSED CONNRESET DEADLK DESTADDRREQ DOM DQUOT EXIST
        FAULT FBIG HOSTUNREACH IDRM ILSEQ INPROGRESS INTR INVAL IO ISCONN
        ISDIR LOOP MFILE MLINK MSGSIZE MULTIHOP NAMETOOLONG NETDOWN NETRESET NETUNREACH
        NFILE NOBUFS NODEV NOENT NOEXEC NOLCK NOLINK NOMEM NOMSG NOPROTOOPT
        NOSPC NOSYS NOTCONN NOTDIR NOTEMPTY NOTRECOVERABLE NOTSOCK NOTSUP NOTTY NXIO
        OVERFLOW OWNERDEAD PERM PIPE PROTO PROTONOSUPPORT PROTOTYPE RANGE ROFS SPIPE
        SRCH STALE TIMEDOUT TXTBSY XDEV
    };
    FROM_ONE.iter().position(|&known| known == errno).map_or_else(|| code(Errno::IO), |index| index as u16 + 1)
}

pub fn ensure(holds: bool, otherwise: Errno) -> Result {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// The first `N` bits of a set of flags, which must have no others.
pub fn flags<const N: usize>(bits: u32) -> Result<[bool; N]> {
    ensure(bits >> N == 0, Errno::INVAL)?;
    Ok(std::array::from_fn(|index| bits >> index & 1 != 0))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The numbers that a header defines for the names that start with `prefix`.
    fn definitions(header: &str, prefix: &str) -> Vec<(String, i32)> {
        let definition = |line: &str| {
            let mut words = line.strip_prefix("#define")?.split_whitespace();
            let name = words.next()?.strip_prefix(prefix)?.replace("OPNOTSUPP", "NOTSUP");
            Some((name, words.next()?.replace("UINT16_C", "").trim_matches(['(', ')']).parse().ok()?))
        };
        fs::read_to_string(format!("/usr/include/{header}")).unwrap().lines().filter_map(definition).collect()
    }

    #[test]
    fn each_errno_of_linux_has_the_number_that_wasi_libc_gives_its_name() {
        let wasi = definitions("wasm32-wasi/wasi/api.h", "__WASI_ERRNO_");
        let number = |name: &str| wasi.iter().find(|(known, _)| known == name).map(|&(_, number)| number);
        let linux = ["asm-generic/errno-base.h", "asm-generic/errno.h"].map(|header| definitions(header, "E")).concat();
        assert!(linux.len() > 100);
        for (name, raw) in linux {
            assert_eq!(Some(code(Errno::from_raw_os_error(raw)).into()), number(&name).or(number("IO")), "E{name}");
        }
    }
}
