//! Carries an exception between instances that call each other's funcrefs, through a `planish_exception` of the host's.
//!
//! The thrower and the catcher need not know each other, since any instances may lie between them. Those that use no
//! exceptions pass the code on as a trap's.

use planish_ir::{Op, Space, Value};

use super::unit::Writer;
use crate::plan::descriptor::channel;
use crate::tags::exception;

/// The body of [`super::Routine::SendException`].
pub fn send(emit: &mut Writer, [instance, pending]: [Value; 2]) {
    let channel = channel_of(emit, instance);
    copy(emit, channel, pending);
    emit.return_word(0);
}

/// The body of [`super::Routine::ReceiveException`].
pub fn receive(emit: &mut Writer, [instance, pending]: [Value; 2]) {
    clear_tag(emit, pending);
    let channel = channel_of(emit, instance);
    // Each call of another instance first empties the channel so, and mostly finds it empty.
    let tag = emit.load_at(Space::Indirect, emit.pointer, channel, exception::TAG);
    let is_empty = emit.binary_with(Op::Eq, tag, 0);
    emit.return_word_if(is_empty, 0);
    copy(emit, pending, channel);
    clear_tag(emit, channel);
    emit.return_word(0);
}

/// Returns from the routine unless the host has given the instance a channel.
fn channel_of(emit: &mut Writer, instance: Value) -> Value {
    let [channel, seal] = [channel::ADDRESS, channel::SEAL].map(|word| emit.load_word(Space::Indirect, instance, word));
    let expected = emit.seal(instance, channel);
    let (is_unsealed, is_null) = (emit.binary(Op::Ne, seal, expected), emit.binary_with(Op::Eq, channel, 0));
    let has_none = emit.binary(Op::Or, is_unsealed, is_null);
    emit.return_word_if(has_none, 0);
    channel
}

fn clear_tag(emit: &mut Writer, exception: Value) {
    let none = emit.word(0);
    emit.store_at(Space::Indirect, exception, exception::TAG, none);
}

fn copy(emit: &mut Writer, to: Value, from: Value) {
    let word = emit.pointer;
    let count = emit.i32(exception::END / word.bytes());
    emit.repeat(count, |emit, index| {
        let [to, from] = [to, from].map(|exception| emit.index(exception, index, word.bytes()));
        let value = emit.load_at(Space::Indirect, word, from, 0);
        emit.store_at(Space::Indirect, to, 0, value);
    });
}
