//! Calls through a table of functions.

use crate::certificate::Contract;
use crate::isa::Isa;
use crate::{
    Condition, Definition, Fault, Form, Integer, Interval, Judge, Reason, Relation, State, Symbol, Terms, Value,
};

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    fn offset_in_code(terms: &Terms<W>, address: Value<W>) -> Option<Form<W>> {
        let mut offset = terms.form(address);
        (Value::symbol(terms.base(offset.terms())?) == Self::CODE).then_some(())?;
        terms.add_to(&mut offset, Self::CODE, W::MAX).map(|()| offset)
    }

    /// The offset in the code that the symbol was loaded from, if it has so many bytes.
    fn loaded_from(terms: &Terms<W>, symbol: Symbol, width: u32) -> Option<Form<W>> {
        match terms.definition(symbol) {
            Definition::Loaded { address, bytes } if bytes == width => Self::offset_in_code(terms, address),
            _ => None,
        }
    }

    /// Splits an address in the code into a constant, and a signed 32-bit entry that was loaded from the other offset.
    fn split_entry(terms: &Terms<W>, address: Value<W>) -> Option<(W, Form<W>)> {
        let (offset, sign) = (Self::offset_in_code(terms, address)?, W::of(1 << 31));
        let symbol = offset.terms().first()?.symbol;
        (offset.without_constant() == Form::symbol(symbol)).then_some(())?;
        match terms.definition(symbol) {
            _ if W::BITS == 32 => Some((offset.constant, Self::loaded_from(terms, symbol, 4)?)),
            Definition::Extended(flipped) => {
                let entry = flipped.plus(sign.shortened().negated()).as_symbol()?;
                Some((offset.constant.plus(sign), Self::loaded_from(terms, entry, 4)?))
            }
            _ => None,
        }
    }

    /// Makes a form that is not plainly 0 speak of the sums that its aliases stand for. An index that has as many terms as
    /// a value may have gets one alias in each of the two addresses.
    #[inline(never)]
    fn expand_aliases(terms: &Terms<W>, form: &mut Form<W>) -> Option<()> {
        let old = *form;
        for term in old.terms().iter().filter(|_| terms.low_half(&old) != Form::default()) {
            if let Definition::Alias(sum) = terms.definition(term.symbol) {
                terms.add_to(form, Value::symbol(term.symbol), term.factor.negated())?;
                terms.add_to(form, sum, term.factor)?;
            }
        }
        Some(())
    }

    /// The contract for a call of `table + table[index]`, on a path that has found `types[index]` equal to a number,
    /// if the table has types.
    #[inline(never)]
    pub(crate) fn look_up(&mut self, address: Value<W>) -> Result<Contract, Fault> {
        let (certificate, terms) = (&self.checker.certificate, &self.terms);
        let (start, entry) = Self::split_entry(terms, address).ok_or(Fault::WildJump)?;
        let is_table = |index| certificate.tables.get(index).is_ok_and(|table| W::of(table.code) == start);
        let table = certificate.tables.get(self.judge.choose(certificate.tables.count(), is_table)?)?;
        if table.type_bytes == 0 {
            let entries = Interval { low: W::ZERO, span: W::of((table.length - 1) * 4), ones: !W::of(3) };
            self.require_form(&entry.offset(start.negated()), entries, Reason::Index)?;
            return certificate.contracts.get(table.first_contract);
        }

        let type_test = |distance| {
            let (_, &Condition { relation, left, right }) = terms.conditions.back(distance).ok()?;
            let mut difference = terms.form(left);
            terms.add_to(&mut difference, right, W::MAX)?;
            // A narrow comparison has the number at the top of a word.
            let &[term] = difference.terms() else { return None };
            let loses_nothing = term.factor.high_product(!W::MAX.shift_left(W::of(8 * table.type_bytes))) == W::ZERO;
            let position = (difference.constant.negated() / term.factor).small()?.wrapping_sub(table.first_type);
            let offset = Self::loaded_from(terms, term.symbol, table.type_bytes)?.offset(W::of(table.types).negated());
            let mut skew = entry.offset(start.negated()).plus(&offset, W::of(4 / table.type_bytes).negated())?;
            Self::expand_aliases(terms, &mut skew)?;
            let is_test = relation == Relation::Equal && loses_nothing && position < table.callable_types;
            (is_test && terms.low_half(&skew) == Form::default()).then_some((offset, skew, position))
        };
        let distance = self.judge.choose(terms.conditions.count(), |distance| type_test(distance).is_some())?;
        let (offset, skew, position) = type_test(distance).ok_or(Fault::WildJump)?;
        let (last, ones) = (W::of((table.length - 1) * table.type_bytes), !W::of(table.type_bytes - 1));
        self.require_form(&offset, Interval { low: W::ZERO, span: last, ones }, Reason::Index)?;
        self.require_form(&skew, Interval::exactly(W::ZERO), Reason::Index)?;
        certificate.contracts.get(table.first_contract + position)
    }
}
