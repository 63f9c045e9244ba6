version: v2
clean: true
inputs:
  - directory: proto
  # gRPC's standard health and reflection services, from the packages that ship their protos.
  - directory: node_modules/grpc-health-check/proto
  - directory: node_modules/@grpc/reflection/build/proto/grpc
plugins:
  - local: protoc-gen-es
    out: gen
    opt:
      - target=ts
      - import_extension=js
