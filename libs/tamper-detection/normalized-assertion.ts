/** An assertion without its formatting and its failure message. */
export interface NormalizedAssertion {
  /** Equal for two assertions that differ only in formatting. */
  key: string;
  /** The literal values in the assertion. */
  literals: string[];
  /** The identifiers and literals of the operands. */
  terms: Set<string>;
  /** A value of STRENGTH. */
  strength: number;
  /** The number of alternatives and filters, each of which lets more values pass. */
  exemptionCount: number;
}

export const STRENGTH = { vacuous: 0, existence: 1, property: 2, exact: 3 };

const LITERAL =
  /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|(?<![\w$.])\d+(?:\.\d+)?|\b(?:true|false|True|False|null|nil|None|undefined)\b/g;
/** A timeout is not part of the expected value. */
const TIMEOUT_ARGUMENT =
  /\b(?:timeout|interval)\w*\s*[:=]\s*[\d_.]+|\d+\s*\*\s*time\.\w+|\b(?:of|from_)(?:[sS]ec|[mM]illi)\w*\(\d+\)|\d+,\s*(?:TimeUnit\.)?[A-Z]*SECONDS/g;
/** Words that belong to the assertion library and not to the operands. */
const FRAMEWORK_WORDS =
  /\b(?:assert|expect|require|refute|should|verify|prop_assert)\w*\b(?=[ (.!]|$)|\b(?:to[A-Z]\w*|is\w*(?:To|True|False|Null)|\w*[eE]quals?|self|t|is|to|be|ok|eq|pytest|strict)(?=[(.])|\b(?:is|not|in|and|or|await|test)\b|\s-[a-z]+\b/g;
/** These assertions check the status or the output of the last command in Bats, and the response in SuperTest. */
const IMPLICIT_OPERAND = /^(?:assert|refute)_(success|failure|output|line)\b|^\.expect\b/;
const EXACT =
  /equal|eql|\btoBe\(|_eq\b|same|exactly|==|\.is\(|\s-eq\s|\s=\s|closeTo|approx|InDelta|ElementsMatch|HaveLength|lengthOf|(?:assert|require)\.Len\(|hasSize|ErrorIs|ErrorAs|assertThrows|empty|Times\(|CalledWith|called_\w*with|Snapshot|\b(?:diff|cmp)\b|assert_output(?! --partial)|assertIs\(|toHave(?:Text|Count|Value|URL|Title|Attribute)/i;
const INEXACT =
  /\bnot\b|Not[A-Z]|not[A-Z]|_ne\b|\bor\b|\|\|(?!\s*(?:\{|exit|fail|die|return|echo))|(?:Greater|Less)(?:Than)?(?:Or)?Equal|\?\?|expect\.any|expect\.\w+Containing|\s[<>]=?\s|\s-[lg][te]\s/;
const EXISTENCE =
  /(?:[rR]aises|Throws)\((?:Exception|Throwable)\b|toBeDefined|NotNull|NotNone|NotNil|is not None|!==? (?:null|undefined)|\btypeof\b|isinstance|[iI]nstance[oO]f|is_some|not\.toBe(?:Null|Undefined)|expect\.anything|>=\s*0\b(?!\.)|OrEqual\(0\)|\s-ge 0\b/;
const EXEMPTION = /\|\|(?!\s*(?:\{|exit|fail|die|return|echo))|\bor\b|\bfor\b.{1,200}?\bif\b|\.filter\(/g;
const ANY_BOOLEAN =
  /(?:\bin |[oO]neOf\(|isIn\(|expect\((?=.*\)\.toContain)|(?=.*\]\.includes))[[(]?(?:true, false|false, true)[\])]/i;
const INDEX = /(?<=[\w)\]])(?:\[-?\d+\]|\.(?:at|get|nth)\(-?\d+\))/g;
const BOOLEAN_OR_NULL = /^(?:true|false|True|False|null|nil|None|undefined)$/;

export const findLiterals = (text: string): string[] =>
  (text.match(LITERAL) ?? [])
    .filter((literal) => !/^".*\$/.test(literal))
    .map((literal) => literal.replace(/^['"`]|['"`]$/g, ''));

function computeStrength(text: string, code: string, names: string[], literals: string[]): number {
  const compactText = text.replace(/\s/g, '');
  const isSelfComparison = /[(,]([^(),]+(?:\(\))?)(?:,|\)\.\w+\()\1\)$|^assert\(?([\w.]+)===?\2\)?$/.test(compactText);
  if (names.length === 0 || isSelfComparison || /(?:\|\||\bor)\s*[tT]rue\b|[( ][tT]rue\s*(?:\|\||or\b)/.test(text))
    return STRENGTH.vacuous;
  if (ANY_BOOLEAN.test(text)) return STRENGTH.existence;
  if (EXISTENCE.test(text.replace(/(['"]).*?\1/g, ''))) return STRENGTH.existence;
  // `x == []` and `not x` are equally strict.
  const isTruthinessCheck =
    literals.length > 0 ? literals.every((literal) => BOOLEAN_OR_NULL.test(literal)) : /\[\]|\{\}/.test(code);
  return EXACT.test(code) && !INEXACT.test(code) && !isTruthinessCheck ? STRENGTH.exact : STRENGTH.property;
}

export function normalizeAssertion(statement: string): NormalizedAssertion {
  const text = statement.replace(TIMEOUT_ARGUMENT, '');
  const literals = findLiterals(text.replace(INDEX, ''));
  const code = text.replace(LITERAL, (literal) => (/^".*\$/.test(literal) ? literal : '0'));
  const names =
    code
      .replace(IMPLICIT_OPERAND, (_, operand = 'response') => operand)
      .replace(/^(?:success|failure)(?= \S)/, '$& output')
      .replace(FRAMEWORK_WORDS, ' ')
      .match(/[A-Za-z_]\w*/g) ?? [];
  const key = text
    .replace(/\s/g, '')
    .replace(/['`]/g, '"')
    .replace(/,(?=[)\]}])/g, '');
  const strength = computeStrength(text, code, names, literals);
  const exemptionCount = code.match(EXEMPTION)?.length ?? 0;
  return { key, literals, terms: new Set([...names, ...literals]), strength, exemptionCount };
}

const NEGATED_OPERATORS: Record<string, string> = {
  '!=': '==',
  '!==': '==',
  '==': '!=',
  '===': '!=',
  '&&': '||',
  '||': '&&',
  '-ne': '-eq',
  and: 'or',
  is_some: 'is_none',
  '!': '',
};

/** Normalizes `if (condition) fail`, which asserts the negation of `condition`. */
export function normalizeFailureCondition(condition: string): NormalizedAssertion {
  const negatedCondition = condition.replace(
    /!==?|===?|&&|\|\||-ne\b|\band\b|(?<!![\w.()]{0,100})\bis_some\b|!/g,
    (operator) => NEGATED_OPERATORS[operator] ?? operator,
  );
  const normalized = normalizeAssertion(negatedCondition);
  return /^\W*false\b|\|\|\s*false\b/i.test(negatedCondition)
    ? { ...normalized, strength: STRENGTH.vacuous }
    : normalized;
}
