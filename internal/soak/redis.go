package soak

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A redisClient is a [publisher] or a [subscriber] over RESP2 or RESP3.
type redisClient struct {
	*session
	input *bufio.Reader
}

func (s *session) dialRedis() (redisClient, error) {
	c := redisClient{s, bufio.NewReaderSize(s.conn, 32<<10)}
	_, _ = s.conn.Write(appendCommand(nil, "HELLO", strings.TrimPrefix(string(s.protocol), "resp"), "AUTH", s.user(), s.token()))
	_, err := readReply(c.input)
	s.record.Open = err == nil
	return c, err
}

func (s *session) user() string {
	if s.guest {
		return "guest"
	}
	return "member"
}

func appendCommand(dst []byte, words ...string) []byte {
	dst = fmt.Appendf(dst, "*%d\r\n", len(words))
	for _, word := range words {
		dst = fmt.Appendf(dst, "$%d\r\n%s\r\n", len(word), word)
	}
	return dst
}

func (c redisClient) send(batch []*history.Publish) {
	var commands []byte
	for _, p := range batch {
		commands = appendCommand(commands, "PUBLISH", p.Channel, string(payload(p.ID, p.Size)))
	}
	_, _ = c.conn.Write(commands)
}

func (c redisClient) receive(batch []*history.Publish) error {
	for _, p := range batch {
		words, err := readReply(c.input)
		if reason := refusalIn(err); reason != "" {
			c.answer(p, reason, 0, -1)
			continue
		}
		if err != nil {
			return err
		}
		receivers, err := strconv.Atoi(strings.Join(words, " "))
		if err != nil {
			return garbled("PUBLISH was answered with %.40q", words)
		}
		c.answer(p, "", receivers, -1)
	}
	return nil
}

func (c redisClient) command(command history.Command) {
	_, _ = c.conn.Write(appendCommand(nil, append([]string{string(command.Kind)}, command.Names...)...))
}

func (c redisClient) events() ([]history.Event, error) {
	words, err := readReply(c.input)
	if reason := refusalIn(err); reason != "" {
		// A denial is also the last word to a subscriber that has lost its right.
		if _, end := c.input.Peek(1); end == nil || reason != history.Denied {
			return []history.Event{{Kind: history.Rejected, Reason: reason}}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	var e history.Event
	switch {
	case len(words) == 1 || len(words) == 2 && words[0] == "pong":
		e = history.Event{Kind: history.Ping, Name: words[len(words)-1]}
	case len(words) == 3 && words[0] == "message":
		e = message(history.Message, words[1], words[1], []byte(words[2]))
	case len(words) == 4 && words[0] == "pmessage":
		e = message(history.Pmessage, words[1], words[2], []byte(words[3]))
	case len(words) == 3:
		e = history.Event{Kind: history.Kind(words[0]), Name: words[1]}
		if e.Count, err = strconv.Atoi(words[2]); err == nil {
			break
		}
		fallthrough
	default:
		return nil, garbled("a subscriber was sent %.40q", words)
	}
	return []history.Event{e}, nil
}

// readReply returns the strings and numbers in one reply, flattened. A null is "",
// and an error reply is an [ending].
func readReply(input *bufio.Reader) (words []string, err error) {
	const maxLength = 1 << 20
	for wanted := 1; wanted > 0; wanted-- {
		line, err := input.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		kind, text := line[0], strings.TrimSuffix(string(line[1:]), "\r\n")
		length, err := strconv.Atoi(text)
		sized := err == nil && length >= 0 && length <= maxLength
		switch {
		case kind == '-':
			return nil, ending{redisReason(text), text}
		case kind == '+' || kind == ':' || kind == '_':
			words = append(words, text)
		case kind == '$' && text == "-1":
			words = append(words, "")
		case kind == '$' && sized:
			bulk := make([]byte, length+len("\r\n"))
			if _, err := io.ReadFull(input, bulk); err != nil {
				return nil, err
			}
			words = append(words, string(bulk[:length]))
		case (kind == '*' || kind == '>') && sized:
			wanted += length
		case kind == '%' && sized:
			wanted += 2 * length
		default:
			return nil, garbled("%.40q is no reply", line)
		}
	}
	return words, nil
}

// redisReason reads a reason from an error's text, which is all that Redis's protocol has.
func redisReason(text string) history.Reason {
	for _, known := range []struct {
		phrase string
		reason history.Reason
	}{
		{"NOPERM", history.Denied},
		{"slow consumer", history.SlowConsumer},
		{"shutting down", history.ShuttingDown},
		{"bytes; the limit is", history.TooLarge},
		{"unavailable", history.Unavailable},
	} {
		if strings.Contains(text, known.phrase) {
			return known.reason
		}
	}
	return history.Garbled
}
