DURATION ?= 25s

.PHONY: soak
soak: build $(NATS_SERVER) ## Check every promise under faults, for DURATION, from SEED; ARGS are flags of pubsub-soak
	go build -o bin/pubsub-soak ./cmd/pubsub-soak
	@bin/pubsub-soak --nats-server $(NATS_SERVER) --duration $(DURATION) $(if $(SEED),--seed $(SEED)) $(ARGS)
