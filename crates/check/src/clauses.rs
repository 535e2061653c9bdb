//! Arguments and results, as a function finds them and as its callers must pass them.

use crate::certificate::{Clause, Contract, NONE, clause, flag, sort};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::{Content, Definition, Extent, Fault, Integer, Interval, Judge, Reason, State, Value};

/// A contract, and the depth of the stack pointer that its places count from.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub contract: Contract,
    pub depth: u32,
}

/// The bytes of the frame that a call is given as buffers.
struct Lent {
    all: Option<(i64, i64)>,
    overlaps: bool,
    /// The locations that hold references are noted after the contents, from this index on.
    references: u32,
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    fn location(&self, place: u32, &Site { ref contract, depth }: &Site) -> Result<u32, Fault> {
        let Some(word) = place.checked_sub(I::REGISTERS) else { return Ok(place) };
        ensure(word < contract.stack_arguments / W::BYTES, Fault::Contract)?;
        Ok(self.slots(i64::from(word * W::BYTES) - i64::from(depth), W::BYTES)?.start)
    }

    fn read_place(&mut self, place: u32, site: &Site) -> Result<Content<W>, Fault> {
        Ok(self.read(self.location(place, site)?))
    }

    fn units(&mut self, buffer: Clause, site: &Site) -> Result<Value<W>, Fault> {
        let units = if buffer.target == NONE { Value::ZERO.into() } else { self.read_place(buffer.target, site)? };
        let units =
            if buffer.sort == sort::WORD { units } else { self.terms.low_sum(units, Value::ZERO.into(), W::ONE) };
        Ok(self.terms.whole(units))
    }

    fn length(&mut self, buffer: Clause, units: Value<W>) -> Value<W> {
        self.terms.sum(Value::constant(W::wrap(buffer.low)), units, W::wrap(buffer.span))
    }

    fn named_address(clause: Clause) -> Value<W> {
        if clause.target == NONE { Self::CODE } else { Self::area(clause.target) }.plus(W::wrap(clause.low))
    }

    fn assume_clause(&mut self, index: u32, clause: Clause, site: &Site) -> Result<(), Fault> {
        let content = match (clause.kind, clause.sort) {
            (clause::ADDRESS, _) => Self::named_address(clause).into(),
            (clause::READS | clause::WRITES, _) => {
                let (units, is_writable) = (self.units(clause, site)?, clause.kind == clause::WRITES);
                let (length, references) = (self.length(clause, units), W::wrap(clause.ones));
                self.terms.fresh(Definition::Buffer { length, references, is_writable }).into()
            }
            (_, sort::READABLE) => {
                let length = self.read_place(clause.target, site)?;
                let length = self.terms.whole(length);
                self.terms.fresh(Definition::Buffer { length, references: W::ZERO, is_writable: false }).into()
            }
            (_, sort::REFERENCE) => self.terms.fresh(Definition::Reference).into(),
            (_, sort) => {
                let symbol = self.terms.fresh(Definition::Promised(index, clause.promise()));
                match Extent::ALL[sort as usize] {
                    extent if W::BITS > 32 => self.terms.content(&self.terms.form(symbol), extent),
                    _ => symbol.into(),
                }
            }
        };
        let location = self.location(clause.place, site)?;
        self.contents[location as usize] = content;
        Ok(())
    }

    fn require_clause(&mut self, index: u32, clause: Clause, site: &Site) -> Result<(), Fault> {
        let (content, reason) = (self.read_place(clause.place, site)?, Reason::Clause);
        self.judge.begin_clause(index);
        if clause.sort == sort::NARROW && !(content.extent() == Extent::Whole && self.terms.is_narrow(content.value()))
        {
            self.require(content, Interval::masked(W::of(u32::MAX)), Reason::Index)?;
        }
        match (clause.sort, clause.range()) {
            (sort::REFERENCE, _) => self.require_reference(content),
            (sort::READABLE, _) => {
                let length = self.read_place(clause.target, site)?;
                let [address, length] = [content, length].map(|it| self.terms.whole(it));
                self.require_lasting(address, length)
            }
            (_, None) => Ok(()),
            (sort::WORD, Some(range)) => self.require(content, range, reason),
            (_, Some(range)) => self.require_low(content, Value::ZERO, range, reason),
        }
    }

    pub(crate) fn assume_contract(&mut self) -> Result<(), Fault> {
        let site = &Site { contract: self.contract, depth: 0 };
        for (register, flag) in [(I::CONTEXT, flag::CONTEXT), (I::MEMORY, flag::MEMORY)] {
            if site.contract.has(flag) {
                self.contents[register as usize] = self.first_value(register).into();
            }
        }
        if let Some(bias) = self.bias().filter(|_| site.contract.has(flag::MEMORY)) {
            self.contents[I::BIAS as usize] = bias.into();
        }
        for item in self.checker.certificate.clauses_of(&site.contract) {
            let (index, clause) = item?;
            if clause.kind != clause::RESULT && clause.kind != clause::GAP {
                self.assume_clause(index, clause, site)?;
            }
        }
        self.terms.fitted
    }

    pub(crate) fn require_results(&mut self) -> Result<(), Fault> {
        let site = &Site { contract: self.contract, depth: 0 };
        for item in self.checker.certificate.clauses_of(&site.contract) {
            if let (index, result @ Clause { kind: clause::RESULT, .. }) = item? {
                self.require_clause(index, result, site)?;
            }
        }
        Ok(())
    }

    pub(crate) fn assume_results(&mut self, site: &Site) -> Result<(), Fault> {
        for item in self.checker.certificate.clauses_of(&site.contract) {
            match item? {
                (index, it) if it.kind == clause::RESULT => self.assume_clause(index, it, site)?,
                (_, it) if it.kind == clause::SETS => {
                    self.contents[(Self::FIRST_MARK + it.target) as usize] = self.read(I::RESULT)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Also gives the frame what it will hold after the call.
    pub(crate) fn pass_arguments(&mut self, site: &Site) -> Result<(), Fault> {
        let mut lent = Lent { all: None, overlaps: false, references: self.scratch.count() };
        for item in self.checker.certificate.clauses_of(&site.contract) {
            match item? {
                (index, it) if it.kind == clause::ARGUMENT => self.require_clause(index, it, site)?,
                (_, it) if it.kind == clause::ADDRESS => {
                    ensure(self.read_place(it.place, site)? == Self::named_address(it), Fault::Context)?;
                }
                // Nothing has used the field, so the import may put another area in its place.
                (_, it) if it.kind == clause::SETS => {
                    let mark = self.mark_of(it.target).ok_or(Fault::Field)?;
                    ensure(self.contents[mark as usize] == Value::constant(W::ONE), Fault::Field)?;
                }
                (_, it) if matches!(it.kind, clause::READS | clause::WRITES) => {
                    self.pass_buffer(it, site, &mut lent)?
                }
                _ => {}
            }
        }
        // Nothing in the frame is forgotten until every argument has been read.
        if let Some((start, end)) = lent.all {
            self.clobber_slots(start, (end - start) as u32)?;
        }
        if site.contract.stack_arguments > 0 {
            self.clobber_slots(-i64::from(site.depth), site.contract.stack_arguments)?;
        }
        for at in lent.references..self.scratch.count() {
            let slot = self.scratch[at as usize].value().offset.into() as usize;
            self.contents[slot] = self.terms.fresh(Definition::Reference).into();
        }
        self.scratch.truncate(lent.references);
        Ok(())
    }

    fn pass_buffer(&mut self, buffer: Clause, site: &Site, lent: &mut Lent) -> Result<(), Fault> {
        let (content, units) = (self.read_place(buffer.place, site)?, self.units(buffer, site)?);
        if buffer.span > 1 || (buffer.span == 1 && buffer.low > 0) {
            let most = W::MAX_LENGTH / W::wrap(buffer.span);
            self.require(units.into(), Interval::between(W::ZERO, most), Reason::Access)?;
        }
        let (address, length) = (self.terms.whole(content), self.length(buffer, units));
        let writes = buffer.kind == clause::WRITES;
        let Some(start) = address.distance_from(Self::STACK).map(W::signed) else {
            ensure(site.contract.has(flag::WRITE_ONLY) || !self.is_in_write_only(address), Fault::Leak)?;
            let whole = Definition::Buffer { length, references: W::wrap(buffer.ones), is_writable: writes };
            if address.as_symbol().is_some_and(|symbol| buffer.ones != 0 && self.terms.definition(symbol) == whole) {
                return Ok(());
            }
            ensure(buffer.ones == 0 || W::wrap(buffer.ones) == W::MAX, Fault::Call)?;
            return match buffer.ones {
                0 => self.access(address, length, writes, false),
                _ => self.access_references(address, length, writes),
            };
        };
        // The frame could move while the callee holds the buffer, or be gone when an entry's call is resumed.
        ensure(!site.contract.has(flag::SUSPENDS | flag::ENTRY), Fault::Suspension)?;
        // A private callee assumes that its own arguments change only when it changes them.
        let bytes = length.as_constant().and_then(W::small).ok_or(Fault::Frame)?;
        self.slots(start, bytes)?;
        // The callee may read it, and need not write it.
        ensure(self.owns_bytes(start, bytes), Fault::Leak)?;
        ensure(start + i64::from(site.depth) >= site.contract.stack_arguments.into(), Fault::Frame)?;
        // No other buffer may let the callee write over a reference.
        let (end, references) = (start + i64::from(bytes), buffer.ones.min(bytes.into()) as u32);
        lent.overlaps |= lent.all.is_some_and(|(_, last)| start < last);
        lent.all = Some(lent.all.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        if references > 0 {
            ensure(start % i64::from(W::BYTES) == 0 && references.is_multiple_of(W::BYTES), Fault::Frame)?;
            self.judge.spend(references)?;
            for slot in self.slots(start, references)? {
                self.require_reference(self.contents[slot as usize])?;
                self.scratch.push(Value::constant(W::of(slot)).into())?;
            }
        }
        ensure(!lent.overlaps || self.scratch.count() == lent.references, Fault::Frame)
    }
}
