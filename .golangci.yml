version: "2"

run:
  build-tags: [interop]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint # wrapped errors are compared with errors.Is and errors.As
    - misspell
    - nolintlint # a suppression names its linter and gives a reason
    - revive # exported names are documented
    - unconvert
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
    # The layers. A rule denies the whole module and then allows what one
    # package may import from it; a final $ leaves out the packages below.
    # Anyone may import internal/bufpool, and tests may import anything.
    depguard:
      rules:
        leaves:
          files: ["${base-path}/hub/match/*.go", "${base-path}/internal/bufpool/*.go", "${base-path}/internal/child/*.go", "${base-path}/internal/direct/*.go", "${base-path}/server/internal/intake/*.go", "!$test"]
          list-mode: lax
          deny: &module
            - pkg: github.com/pubsub/pubsub
              desc: the layers in .golangci.yml do not allow it here
          allow:
            - &bufpool github.com/pubsub/pubsub/internal/bufpool
        hub:
          files: ["${base-path}/hub/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub/match
        wire:
          files: ["${base-path}/internal/wire/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/gen/
            - github.com/pubsub/pubsub/hub$
        auth:
          files: ["${base-path}/server/auth/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub/match
        durable-and-cluster:
          files: ["${base-path}/server/durable/*.go", "${base-path}/server/cluster/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub
        stores:
          files: ["${base-path}/server/durable/*/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub$
            - github.com/pubsub/pubsub/internal/natsutil
            - github.com/pubsub/pubsub/server/durable$
        networks:
          files: ["${base-path}/server/cluster/*/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/pubsub/pubsub/internal/natsutil
            - github.com/pubsub/pubsub/server/cluster$
        broker:
          files: ["${base-path}/server/internal/broker/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub
            - github.com/pubsub/pubsub/server/auth
            - github.com/pubsub/pubsub/server/cluster$
            - github.com/pubsub/pubsub/server/durable$
        adapters:
          files: ["${base-path}/server/internal/grpcapi/*.go", "${base-path}/server/internal/redisapi/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/gen/
            - github.com/pubsub/pubsub/hub$
            - github.com/pubsub/pubsub/internal/direct
            - github.com/pubsub/pubsub/internal/wire
            - github.com/pubsub/pubsub/server/durable$
            - github.com/pubsub/pubsub/server/internal/broker
            - github.com/pubsub/pubsub/server/internal/intake
        console:
          files: ["${base-path}/server/internal/console/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/hub$
            - github.com/pubsub/pubsub/server/durable$
            - github.com/pubsub/pubsub/server/internal/broker
        server:
          files: ["${base-path}/server/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/gen/
            - github.com/pubsub/pubsub/hub
            - github.com/pubsub/pubsub/internal/wire
            - github.com/pubsub/pubsub/server/auth
            - github.com/pubsub/pubsub/server/cluster$
            - github.com/pubsub/pubsub/server/durable$
            - github.com/pubsub/pubsub/server/internal/
        servertest:
          files: ["${base-path}/server/servertest/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/client
            - github.com/pubsub/pubsub/server$
        client:
          files: ["${base-path}/client/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/gen/
            - github.com/pubsub/pubsub/internal/direct
            - github.com/pubsub/pubsub/internal/wire
        bench:
          files: ["${base-path}/cmd/pubsub-bench/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *bufpool
            - github.com/pubsub/pubsub/client
            - github.com/pubsub/pubsub/gen/
            - github.com/pubsub/pubsub/internal/child
            - github.com/pubsub/pubsub/internal/testcert
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/pubsub/pubsub

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
