import { readFileSync } from "node:fs";
import {
  create,
  createFileRegistry,
  type DescFile,
  type FileRegistry,
  fromBinary,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, type ConnectRouter } from "@connectrpc/connect";
import { file_health_v1_health } from "../../gen/health/v1/health_pb.js";
import {
  file_reflection_v1_reflection,
  ServerReflection,
  type ServerReflectionRequest,
  ServerReflectionRequestSchema,
  ServerReflectionResponseSchema,
} from "../../gen/reflection/v1/reflection_pb.js";
import * as alpha from "../../gen/reflection/v1alpha/reflection_pb.js";
import { packageFile } from "./package-file.js";

type Answer = MessageInitShape<typeof ServerReflectionResponseSchema>["messageResponse"];

/** Server reflection, in both versions that clients use. `services` gives the names to list. */
export function registerReflection(router: ConnectRouter, services: () => readonly string[]): void {
  let registry: FileRegistry | undefined;

  function respond(request: ServerReflectionRequest): MessageInitShape<typeof ServerReflectionResponseSchema> {
    registry ??= loadRegistry();
    return {
      validHost: request.host,
      originalRequest: request,
      messageResponse: answer(request, registry, services()),
    };
  }

  router.service(ServerReflection, {
    async *serverReflectionInfo(requests) {
      for await (const request of requests) yield respond(request);
    },
  });
  // The two versions are the same on the wire.
  router.service(alpha.ServerReflection, {
    async *serverReflectionInfo(requests) {
      for await (const old of requests) {
        const request = fromBinary(ServerReflectionRequestSchema, toBinary(alpha.ServerReflectionRequestSchema, old));
        const response = create(ServerReflectionResponseSchema, respond(request));
        yield fromBinary(alpha.ServerReflectionResponseSchema, toBinary(ServerReflectionResponseSchema, response));
      }
    },
  });
}

/** The descriptors in generated code have no comments; those that buf builds do. */
function loadRegistry(): FileRegistry {
  const set = fromBinary(FileDescriptorSetSchema, readFileSync(packageFile("gen/descriptors.binpb")));
  const standard = [file_health_v1_health, file_reflection_v1_reflection, alpha.file_reflection_v1alpha_reflection];
  set.file.push(...standard.map((file) => file.proto));
  return createFileRegistry(set);
}

function answer(
  { messageRequest }: ServerReflectionRequest,
  registry: FileRegistry,
  services: readonly string[],
): Answer {
  switch (messageRequest.case) {
    case "listServices":
      return { case: "listServicesResponse", value: { service: services.map((name) => ({ name })) } };
    case "fileByFilename":
      return fileAnswer(registry.getFile(messageRequest.value));
    case "fileContainingSymbol":
      return fileAnswer(fileOfSymbol(registry, messageRequest.value.replace(/^\./, "")));
    case "fileContainingExtension":
      return fileAnswer(undefined);
    case "allExtensionNumbersOfType":
      return registry.getMessage(messageRequest.value) === undefined
        ? fileAnswer(undefined)
        : { case: "allExtensionNumbersResponse", value: { baseTypeName: messageRequest.value } };
    case undefined:
      return { case: "errorResponse", value: { errorCode: Code.InvalidArgument, errorMessage: "Nothing was asked." } };
  }
}

/** The registry knows types and services. A method, a field or an enum's value is found through its parent. */
function fileOfSymbol(registry: FileRegistry, symbol: string): DescFile | undefined {
  const whole = registry.get(symbol);
  if (whole !== undefined) return whole.file;
  const dot = symbol.lastIndexOf(".");
  const parent = registry.get(symbol.slice(0, dot));
  if (parent === undefined || parent.kind === "extension") return undefined;
  const members = parent.kind === "service" ? parent.methods : parent.kind === "enum" ? parent.values : parent.fields;
  return members.some(({ name }) => name === symbol.slice(dot + 1)) ? parent.file : undefined;
}

/** The file comes first, then all that it imports. */
function fileAnswer(file: DescFile | undefined): Answer {
  if (file === undefined) {
    return { case: "errorResponse", value: { errorCode: Code.NotFound, errorMessage: "No such file or symbol." } };
  }
  const files = new Set([file]);
  for (const each of files) for (const dependency of each.dependencies) files.add(dependency);
  const fileDescriptorProto = [...files].map(({ proto }) => toBinary(FileDescriptorProtoSchema, proto));
  return { case: "fileDescriptorResponse", value: { fileDescriptorProto } };
}
