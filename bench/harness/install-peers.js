/** Installs the benchmark's own dependencies, unless those of the lock file are there already. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const folder = new URL("..", import.meta.url);
const wanted = readFileSync(new URL("package-lock.json", folder), "utf8");
const mark = new URL("node_modules/.installed", folder);

if (!existsSync(mark) || readFileSync(mark, "utf8") !== wanted) {
  execFileSync("npm", ["ci", "--prefix=.", "--ignore-scripts", "--no-audit", "--no-fund"], {
    cwd: folder,
    stdio: "inherit",
  });
  writeFileSync(mark, wanted);
}
