CLUSTER_DIR ?= bin/cluster

.PHONY: cluster
cluster: build $(NATS_SERVER) ## Run three NATS servers and three nodes, on ports 50051 to 50053, until Ctrl-C
	@$(call with,$(NATS_SERVER) bin/pubsub) deploy/nats/local.sh "$(CLUSTER_DIR)" $(ARGS)
