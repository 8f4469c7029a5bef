# Building this from source takes minutes; GORELEASER=goreleaser uses the one on PATH.
PINNED_GORELEASER := .tools/goreleaser@v2.17.0/goreleaser
GORELEASER        ?= $(PINNED_GORELEASER)

# The tag or commit, marked if any file differs from it; empty outside a checkout. Go
# would record the like by itself, but not under -buildvcs=false.
VERSION = $(if $(wildcard .git),$(shell git describe --tags --match 'v[0-9]*' --always --abbrev=12)$(if $(shell git status --porcelain),+dirty))

build: export GOFLAGS += -ldflags=-X=main.version=$(VERSION)

# A snapshot needs no tag or remote, and publishes nothing.
.PHONY: dist
dist: $(filter $(PINNED_GORELEASER),$(GORELEASER)) ## Build the archives and their checksums in dist/
	VERSION='$(or $(VERSION),$(error this is not a git checkout; give VERSION))' \
		$(GORELEASER) release --snapshot --clean --timeout 1h

.PHONY: check-install
check-install: dist ## Try the archive, go install and the Go packages, outside the checkout
	.ci/check-install '$(VERSION)'

.PHONY: breaking
breaking: $(BUF) ## Fail if the contract breaks clients of the git ref REF
	$(BUF) breaking --against '$(shell git rev-parse --git-common-dir)#format=git,ref=$(REF_COMMIT)'

REF_COMMIT = $(or $(shell git rev-parse --quiet --verify '$(REF)^{commit}'),$(error REF must name a commit, as in REF=main; it is '$(REF)'))

$(PINNED_GORELEASER):
	$(call install,github.com/goreleaser/goreleaser/v2)
