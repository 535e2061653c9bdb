// Runs modules in V8 for `src/node.rs`. Each line of input is a module and its commands, and gets a line of outcomes.
"use strict";

// V8 has one message for a null element and a wrong signature, so no module calls through a table that may hold null.
const TRAPS = [
  ["unreachable", "unreachable"],
  ["memory access out of bounds", "memory_out_of_bounds"],
  ["table index is out of bounds", "table_out_of_bounds"],
  ["function signature mismatch", "signature_mismatch"],
  ["by zero", "divide_by_zero"],
  ["divide result unrepresentable", "integer_overflow"],
  ["dereferencing a null pointer", "null_reference"],
  ["rethrowing null value", "null_exception"],
];

// An i32 is a JSON number, and an i64 a string.
const lower = (value) => (typeof value === "string" ? BigInt(value) : value);
const lift = (value) => (typeof value === "bigint" ? String(value) : value);

// As `hash_memory` does in the C driver.
function hash(memory) {
  let sum = 0;
  for (const word of new Int32Array(memory.buffer)) {
    sum ^= word;
    sum = Math.imul((sum << 13) | (sum >>> 19), 0x9e3779b1);
  }
  return [memory.buffer.byteLength, sum];
}

function run({ wasm, commands }) {
  const module = new WebAssembly.Module(Uint8Array.from(wasm));
  let exports;
  const perform = ([action, name, ...args]) => {
    if (action === "call") return [exports[name](...args.map(lower)) ?? []].flat();
    if (action === "get") return [exports[name].value];
    if (action === "hash") return hash(exports.memory);
    exports = new WebAssembly.Instance(module, { host: { pause() {} } }).exports;
    return [];
  };
  return commands.map((command) => {
    try {
      return perform(command).map(lift);
    } catch (error) {
      if (error instanceof WebAssembly.Exception) return "exception";
      return TRAPS.find(([message]) => error.message.includes(message))?.[1] ?? String(error);
    }
  });
}

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(run(JSON.parse(line)))));
