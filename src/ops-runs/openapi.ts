import { z } from "zod";
import { problemAnswer } from "./answers.js";
import type { Description } from "./operation.js";
import { runSchema } from "./run.js";

type Refusals = Record<number, string>;

const ALWAYS: Refusals = {
  401: "The credential is missing or unknown.",
  403: "The credential lacks the role, or is limited to other executors.",
  422: "The request is bad, and nothing changed. The detail names the field.",
  429: "The server holds too much of this caller's at once.",
  503: "The outcome is unknown. Repeat the call.",
};
const WITH_BODY: Refusals = { 413: "The body is too large.", 415: "The body's Content-Encoding is not gzip or br." };
const WITH_ID: Refusals = { 404: "No run has this id." };
const WITH_CLAIM: Refusals = { 409: "This worker does not hold the run." };

const COMPONENTS = new Map<z.ZodType, string>([
  [runSchema, "Run"],
  [problemAnswer, "Problem"],
]);

/** An OpenAPI 3.1 document. */
export function describeApi(operations: readonly Description[]): object {
  const paths: Record<string, object> = {};
  for (const operation of operations) {
    const path = operation.path.replace(":id", "{id}");
    paths[path] = { ...paths[path], [operation.method.toLowerCase()]: describeOperation(operation) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Leasehold ops-runs", version: "1", description: "Emit, claim and finish runs over plain HTTP." },
    paths,
    security: [{ bearer: [] }, { workerToken: [] }],
    components: {
      schemas: Object.fromEntries([...COMPONENTS].map(([schema, name]) => [name, jsonSchema(schema)])),
      securitySchemes: {
        bearer: { type: "http", scheme: "bearer" },
        workerToken: { type: "apiKey", in: "header", name: "X-Worker-Token" },
      },
    },
  };
}

function describeOperation({ name, summary, method, path, allowed, body, query, answers }: Description): object {
  const [posted, byId] = [method === "POST", path.includes(":id")];
  const refusals = { ...ALWAYS, ...(posted && WITH_BODY), ...(byId && WITH_ID), ...(posted && byId && WITH_CLAIM) };
  const responses = [
    ...Object.entries(answers).map(([status, [description, schema]]) => [status, { description, ...content(schema) }]),
    ...Object.entries(refusals).map(([status, description]) => [status, { description, ...content(problemAnswer) }]),
  ];
  const parameters = [
    ...(byId ? [{ name: "id", in: "path", required: true, schema: jsonSchema(runSchema.shape.id) }] : []),
    ...Object.entries(query?.shape ?? {}).map(([field, schema]) => ({
      name: field,
      in: "query",
      schema: jsonSchema(schema),
    })),
  ];
  return {
    operationId: name,
    summary,
    description: `Needs the role ${allowed.join(", ")} or operator.`,
    parameters,
    ...(body && { requestBody: { required: true, ...content(body) } }),
    responses: Object.fromEntries(responses),
  };
}

function content(schema: z.ZodType): object {
  const name = COMPONENTS.get(schema);
  const described = name === undefined ? jsonSchema(schema) : { $ref: `#/components/schemas/${name}` };
  return { content: { "application/json": { schema: described } } };
}

/** As an input, an object is open to more fields, which is right for answers too: they may gain some. */
function jsonSchema(schema: z.ZodType): object {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}
