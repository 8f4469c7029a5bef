package wire

import "google.golang.org/grpc/mem"

// A Verb is the command of a SubscribeRequest: its field's number.
type Verb int

// The commands.
const (
	NoVerb Verb = iota
	Subscribe
	Unsubscribe
	Psubscribe
	Punsubscribe
	Ping
)

// The other fields of SubscribeRequest, and those of ChannelList and PatternList.
// The token of a Ping is where their names are.
const (
	commandText = 15<<3 | varintField
	listName    = 1<<3 | bytesField
	listGroup   = 2<<3 | bytesField
)

// A Command is a SubscribeRequest. Its strings are its own, and are not checked
// for UTF-8, so that a bad name can be rejected alone.
type Command struct {
	// MaxNames is the most that a request may hold.
	MaxNames int

	// Err says why the request as a whole could not be read.
	Err   error
	Verb  Verb
	Names []string
	Group string
	Token string
	Text  bool
}

// UnmarshalWire implements [Unmarshaler].
func (c *Command) UnmarshalWire(data mem.BufferSlice) error {
	buffer := data.MaterializeToBuffer(Pool{})
	defer buffer.Free()
	f := fields{rest: buffer.ReadOnlyData()}
	for f.err == nil && f.next() {
		switch verb := Verb(f.tag >> 3); {
		case f.tag == commandText:
			c.Text = f.number != 0
		case f.tag&7 == bytesField && verb <= Ping:
			if verb != c.Verb {
				c.Verb, c.Names, c.Group, c.Token = verb, nil, "", ""
			}
			f.err = c.readArguments(f.bytes)
		}
	}
	c.Err = f.err
	return nil
}

func (c *Command) readArguments(encoded []byte) error {
	f := fields{rest: encoded}
	for f.next() {
		switch {
		case c.Verb == Ping:
			if f.tag == listName {
				c.Token = string(f.bytes)
			}
		case f.tag == listGroup:
			c.Group = string(f.bytes)
		case f.tag != listName:
		case len(c.Names) == c.MaxNames:
			return tooManyError(c.MaxNames)
		default:
			c.Names = append(c.Names, string(f.bytes))
		}
	}
	return f.err
}
