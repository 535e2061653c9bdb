/* The body of a hook for arguments or variables. Copies up to `length` bytes of the text from `offset` on, and returns
 * the size of all of it with its NUL, or 0 if the text is NULL. */
static inline int32_t planish_copy_string(const char *text, uint8_t *bytes, uint32_t length, uint32_t offset) {
    uint32_t at;
    if (!text) return 0;
    for (at = 0; text[at] && at < INT32_MAX - 1; at++)
        if (at >= offset && at - offset < length) bytes[at - offset] = (uint8_t)text[at];
    return (int32_t)at + 1;
}
