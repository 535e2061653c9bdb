// Runs in V8 what wast2json has made of a script of one module, whose values are i32s, and prints how many assertions held.
"use strict";
const assert = require("assert");
const fs = require("fs");

// Debian 12 has Node 18, where tail calls are still off.
if (parseInt(process.versions.node) < 20) require("v8").setFlagsFromString("--experimental-wasm-return_call");

let exported;
let passed = 0;
const invoke = ({ field, args }) => exported[field](...args.map(({ value }) => Number(value)));

for (const { type, line, filename, action, expected } of JSON.parse(fs.readFileSync(process.argv[2])).commands) {
    const place = `line ${line}`;
    if (type === "module") {
        exported = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(filename))).exports;
        continue;
    } else if (type === "assert_return") {
        assert.strictEqual(invoke(action), Number(expected[0].value) | 0, place);
    } else if (type === "assert_exception") {
        assert.throws(() => invoke(action), WebAssembly.Exception, place);
    } else if (type === "assert_trap") {
        assert.throws(() => invoke(action), WebAssembly.RuntimeError, place);
    } else {
        assert.strictEqual(type, "assert_invalid", place);
        assert.strictEqual(WebAssembly.validate(fs.readFileSync(filename)), false, place);
    }
    passed++;
}
console.log(passed);
