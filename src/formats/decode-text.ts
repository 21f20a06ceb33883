/**
 * Bytes as text, by the Encoding Standard's "decode": UTF-8, unless a byte-order mark says UTF-16. The mark is dropped,
 * and bytes that cannot be decoded become U+FFFD. TextDecoder does not switch encodings at a mark.
 */
export { legacyHookDecode as decodeText } from '@exodus/bytes/encoding-lite.js';
