version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    # With env=node every payload would be copied, which nearly doubles the time to decode.
    opt: [outputServices=grpc-js, importSuffix=.js, outputJsonMethods=false]
