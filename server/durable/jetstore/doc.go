// Package jetstore keeps durables in NATS JetStream, where any number of nodes
// share them.
//
// Nodes do not lead, lock or forward. Everything is a record in one replicated
// stream, and each node follows that stream's headers to keep its own picture of
// every durable. A publish appends chunks of messages and never conflicts with
// anything. Who holds which message is in one record per durable, its head, which
// a node replaces only if it is still the one that the node last saw. So a node
// that is frozen or dead is in nobody's way, and can change nothing when it wakes.
//
// JetStream's own consumers cannot do that job, as they acknowledge and redeliver
// whole JetStream messages, and one of those carries thousands of ours.
//
// # Format 1
//
// The stream is pubsub-durables-CLUSTER. Its metadata has the version under
// "pubsub_format", and a store refuses any version but its own. Its subjects start
// with pubsub-durables.CLUSTER.EPOCH, where EPOCH is random, so that a node which
// outlives the stream cannot write to its successor. They end in:
//
//	settings.KEY  a [definition] in JSON, or nothing once the durable is deleted;
//	              KEY is the SHA-256 of its name, and the last record counts
//	chunk.QUEUE   up to 4,096 messages, as [hub.AppendMessage] packs them; QUEUE is
//	              the random number in the definition
//	head.QUEUE    the queue's cursor, consumers and delivered messages; see [head.encode]
//	lease.NODE    nothing; JetStream expires it unless the node writes it again
//
// A record is one JetStream message or, if it is large, consecutive ones from one
// atomic batch. The last has the header Pubsub-Record, and its stream sequence is
// the record's. That header is, in base64, four unsigned varints: the number of
// JetStream messages whose bodies make up the value, the writing node, and for a
// chunk the number and size of its messages. If the first is zero, the value itself
// follows, which saves every node from fetching small settings and heads.
//
// A message's sequence is that of its chunk times 4,096, plus its index there.
package jetstore
