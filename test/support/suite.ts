import { fileURLToPath } from "node:url";
import { defineConfig, type TestUserConfig } from "vitest/config";

/** A vitest config with the shared mongod. Paths in `overrides` start at the repository's root. */
export function suite(overrides: TestUserConfig) {
  return defineConfig({
    test: {
      root: fileURLToPath(new URL("../..", import.meta.url)),
      globalSetup: "test/support/global-setup.ts",
      setupFiles: "test/support/file-setup.ts",
      // The limits only catch a hang, so they leave room for a busy machine.
      testTimeout: 120_000,
      hookTimeout: 120_000,
      expect: { poll: { timeout: 60_000, interval: 25 } },
      maxWorkers: 3,
      ...overrides,
    },
  });
}
