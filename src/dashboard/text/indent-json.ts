const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const LONGEST = 200_000;
const DEEPEST = 20;

/**
 * Changes only the white space between the tokens of a JSON text, so large integers, repeated keys and escapes stay
 * as they were written. Any other text comes back as it is.
 */
export function indentJson(text: string): string {
  if (text.length > LONGEST || !isJson(text)) return text;
  let depth = 0;
  const newLine = (step: number): string => {
    depth += step;
    return `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  };
  return Array.from(text.matchAll(TOKEN), ([token]) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token;
  }).join("");
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
