import { suite } from "../support/suite.js";

const seedsOnly = { include: ["test/faults/seeded.test.ts"], globalSetup: [] };

// One file at a time: each starts several processes of its own.
export default suite({
  include: ["test/faults/**/*.test.ts"],
  maxWorkers: 1,
  testTimeout: 900_000,
  hookTimeout: 300_000,
  reporters: "verbose",
  disableConsoleIntercept: true,
  ...(process.env.FAULT_SEEDS ? seedsOnly : {}),
});
