import { suite } from "../support/suite.js";

export default suite({ include: ["test/package/*.test.ts"], testTimeout: 400_000, hookTimeout: 400_000 });
