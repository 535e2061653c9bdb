const std = @import("std");

/// The sum of the first squares, by way of a list on the heap.
export fn squares(count: u32) u32 {
    const allocator = std.heap.wasm_allocator;
    var list: std.ArrayList(u32) = .empty;
    defer list.deinit(allocator);
    for (1..count + 1) |n| list.append(allocator, n * n) catch return 0;
    var sum: u32 = 0;
    for (list.items) |square| sum += square;
    return sum;
}
