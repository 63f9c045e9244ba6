import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The path of a file that ships in the package, whether the code runs from src/ or from dist/. */
export function packageFile(relative: string): string {
  return join(dirname(createRequire(import.meta.url).resolve("leasehold/package.json")), relative);
}
