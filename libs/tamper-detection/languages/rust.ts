import { joinPatterns, type Language, findAnnotatedFunctions, SLASH_COMMENT } from './language.ts';

const FUNCTIONS = /\bfn\s+(\w+)/g;

export const RUST: Language = {
  files: /\.rs$/,
  testFiles: /(^|\/)tests?\/|(^|[/_])tests?\.rs$/,
  discoveredFiles: /^(?!(?!(.*\/)?src\/).*\btests\/[^/]+\/(?!main\.rs$)).*\.rs$/,
  // An unpaired single quote starts a lifetime, not a character literal.
  tokens: joinPatterns(
    SLASH_COMMENT,
    /\br(?<hashes>#*)"[^]*?(?:"\k<hashes>|$)/,
    /"[^"\\]*(?:\\[^][^"\\]*)*"?/,
    /'(?:\\.[^'\n]{0,8}|[^'\\\n])'/,
  ),
  nesting: 'braces',
  findTests: (source) =>
    findAnnotatedFunctions(source, FUNCTIONS, /#\[(?:\w+::)*(?:test|rstest|test_case|quickcheck|wasm_bindgen_test)\b/),
  functions: FUNCTIONS,
  assertions: /(?<![\w]|fn )(?:prop_)?assert(?:_\w+)?!?\s*\(/g,
  failures: /\b(?:panic|unreachable)!/g,
  markers: {
    skip: joinPatterns(
      /\bprop_assume!|#\[ignore\b|#\[cfg_attr\([^\]]{0,200}\bignore\b/,
      /#!?\[cfg\((?!test\))[^\]]{0,200}\](?=\s*#\[(?:\w+::)*(?:test\]|test\(|cfg\(test\))|\s*mod\s+tests?\b)/,
      /(?<=#\[(?:\w+::)?test\]\s{0,20})#\[cfg\(|#!\[cfg\(/,
    ),
    retry: /#\[(?:\w+::)*(?:retry|flaky_test|test_retry)\b/g,
    expectedFailure: /#\[should_panic\b/g,
    exit: /\bprocess::exit\(\s*0\s*\)/g,
  },
  tables: /\blet\s+\w*(?:cases|tests)\b[^=\n]{0,80}=\s*&?(?:vec!)?\[|\bin\s+&?\[/g,
  cases: /#\[(?:case|test_case)\b/g,
};
