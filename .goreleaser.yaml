# Run by `make dist`, which sets VERSION.
version: 2
project_name: pubsub

snapshot:
  version_template: "{{ .Env.VERSION }}"

before:
  hooks:
    - mkdir -p .tools/completions
    - >-
      sh -ec 'for shell in bash zsh fish; do
      CGO_ENABLED=0 go run -trimpath ./cmd/pubsub completion $shell > .tools/completions/pubsub.$shell; done'

builds:
  - main: ./cmd/pubsub
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - "*.md"
      - docs
      - deploy
      - proto
      - src: .tools/completions/*
        dst: completions
        strip_parent: true

checksum:
  name_template: checksums.txt

release:
  disable: true
