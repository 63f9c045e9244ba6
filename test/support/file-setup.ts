import { afterAll } from "vitest";
import { dropFreshDatabases } from "./mongod.js";

afterAll(dropFreshDatabases);
