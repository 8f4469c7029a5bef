.PHONY: overload
overload: build ## Check the bounds on memory and time under overload; ARGS are flags of pubsub-overload
	go build -o bin/pubsub-overload ./cmd/pubsub-overload
	@bin/pubsub-overload --server bin/pubsub $(ARGS)
