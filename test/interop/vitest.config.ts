import { suite } from "../support/suite.js";

// The first run installs tools and compiles grpc-go.
export default suite({ include: ["test/interop/**/*.test.ts"], testTimeout: 600_000, hookTimeout: 600_000 });
