import { suite } from "./test/support/suite.js";

// The excluded folders need more than Node and mongod, or more time. Each has its own config and npm script.
export default suite({
  include: ["test/**/*.test.ts"],
  exclude: ["test/{interop,browser,faults,package}/**", "**/node_modules/**"],
});
