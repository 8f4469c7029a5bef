# `make help` lists every target that has a `##` comment, here or in mk/*.mk.
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

# Tools are built on first use, outside the module, each into a folder named for
# its version: changing a version here is enough to get the new one.
BUF                := .tools/buf@v1.75.0/buf
GOLANGCI_LINT      := .tools/golangci-lint@v2.15.0/golangci-lint
GRPCURL            := .tools/grpcurl@v1.9.4/grpcurl
GOVULNCHECK        := .tools/govulncheck@v1.10.0/govulncheck
NATS_SERVER        := .tools/nats-server@v2.15.3/nats-server
PROTOC_GEN_GO      := .tools/protoc-gen-go@v1.36.12/protoc-gen-go
PROTOC_GEN_GO_GRPC := .tools/protoc-gen-go-grpc@v1.6.2/protoc-gen-go-grpc

# $(call install,PACKAGE) is the recipe of a tool.
install = GOBIN="$(CURDIR)/$(@D)" go install $(1)$(subst .tools/$(@F),,$(@D))
# $(call with,TOOL) goes before a command that looks for TOOL on its PATH.
with = env PATH="$(subst : ,:,$(foreach tool,$(1),$(CURDIR)/$(dir $(tool)):))$$PATH"

GENERATE = $(call with,$(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC)) $(BUF) generate

# The race detector needs cgo, which Go turns off where there is no C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: run
run: build ## Serve on 127.0.0.1:50051; ARGS are flags of `pubsub serve`
	bin/pubsub serve $(ARGS)

.PHONY: build
build: ## Build bin/pubsub
	go build -o bin/pubsub ./cmd/pubsub

.PHONY: test
test: ## Run the tests, with the race detector if there is a C compiler
	go test $(RACE) ./...

.PHONY: lint
lint: $(BUF) $(GOLANGCI_LINT) ## Check the style of the contract and the Go code
	$(BUF) lint
	$(BUF) format --diff --exit-code
	$(GOLANGCI_LINT) run

.PHONY: vulncheck
vulncheck: $(GOVULNCHECK) ## Look for known vulnerabilities; ARGS are flags of govulncheck
	$(GOVULNCHECK) $(ARGS) ./...

.PHONY: generate
generate: $(BUF) $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC) ## Regenerate gen/ from proto/
	$(GENERATE)

.PHONY: check-generated
check-generated: $(BUF) $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC) ## Fail if gen/ is out of date
	fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
		$(GENERATE) --output "$$fresh" && diff -ru gen "$$fresh/gen"

.PHONY: bench
bench: build $(NATS_SERVER) ## Compare with Redis, Valkey and NATS; ARGS are flags of pubsub-bench
	go build -o bin/pubsub-bench ./cmd/pubsub-bench
	$(call with,$(NATS_SERVER)) bin/pubsub-bench --server bin/pubsub $(ARGS)

.PHONY: grpcurl
grpcurl: $(GRPCURL) ## Install grpcurl as bin/grpcurl
	mkdir -p bin && ln -sf ../$(GRPCURL) bin/grpcurl

$(BUF):
	$(call install,github.com/bufbuild/buf/cmd/buf)
$(GOLANGCI_LINT):
	$(call install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint)
$(GOVULNCHECK):
	$(call install,golang.org/x/vuln/cmd/govulncheck)
$(GRPCURL):
	$(call install,github.com/fullstorydev/grpcurl/cmd/grpcurl)
$(NATS_SERVER):
	$(call install,github.com/nats-io/nats-server/v2)
$(PROTOC_GEN_GO):
	$(call install,google.golang.org/protobuf/cmd/protoc-gen-go)
$(PROTOC_GEN_GO_GRPC):
	$(call install,google.golang.org/grpc/cmd/protoc-gen-go-grpc)

-include mk/*.mk
