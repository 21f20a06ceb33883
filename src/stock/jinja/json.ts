// What makes a template's variables: `float` marks a number that Python would hold as a float.
export { parseJson } from './python/json.ts';
export { float } from './python/values.ts';
