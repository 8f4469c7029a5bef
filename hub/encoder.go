package hub

// An Encoder writes events in one subscriber's format. The bytes of any events,
// put end to end, must be valid in that format.
//
// Subscribers whose encoders are equal share encoded bytes, so an Encoder must be
// comparable. It is called concurrently, under the hub's locks.
type Encoder interface {
	// AppendMessages appends one event for each message. The pattern is the one
	// that matched, or empty if the subscription is to the channel.
	AppendMessages(dst []byte, pattern string, messages []Message) []byte
	// AppendConfirmation appends one event.
	AppendConfirmation(dst []byte, c Confirmation) []byte
}

// A Confirmation answers a subscribe or an unsubscribe, for one name.
type Confirmation struct {
	Kind       Kind
	Subscribed bool
	// Name is empty if [Subscriber.UnsubscribeAll] found nothing.
	Name string
	// Count is the channels plus patterns that the subscriber now holds.
	Count int
}
