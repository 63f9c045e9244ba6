import { suite } from "../support/suite.js";

export default suite({ include: ["test/browser/**/*.test.ts"], testTimeout: 300_000 });
