package conformance

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxLength bounds the bytes of a string and the items of an array.
const maxLength = 1 << 24

// A Reply is one value of Redis's protocol, in either version. It keeps all that
// was read: String gives the same bytes back.
type Reply struct {
	// Head is the first line, without its ending, such as "$5", "*3" or ":1".
	Head string
	// Text is the content of a bulk string.
	Text string
	// Items are those of an array or a push, or a map's keys and values in turn.
	Items []Reply
}

var null = Reply{Head: "$-1"}

func bulk(text string) Reply { return Reply{Head: "$" + strconv.Itoa(len(text)), Text: text} }

func integer(n int32) Reply { return Reply{Head: fmt.Sprint(":", n)} }

func array(items ...Reply) Reply { return Reply{Head: "*" + strconv.Itoa(len(items)), Items: items} }

func bulks(texts ...string) Reply {
	var items []Reply
	for _, text := range texts {
		items = append(items, bulk(text))
	}
	return array(items...)
}

// item returns an item, or nothing if there is none at i.
func (r Reply) item(i int) Reply {
	if i < len(r.Items) {
		return r.Items[i]
	}
	return Reply{}
}

func (r Reply) hasText() bool { return strings.HasPrefix(r.Head, "$") && r.Head != null.Head }

func (r Reply) String() string {
	var encoded strings.Builder
	encoded.WriteString(r.Head + "\r\n")
	if r.hasText() {
		encoded.WriteString(r.Text + "\r\n")
	}
	for _, item := range r.Items {
		encoded.WriteString(item.String())
	}
	return encoded.String()
}

// ReadReply reads one reply.
func ReadReply(from *bufio.Reader) (Reply, error) {
	line, err := from.ReadSlice('\n')
	if err != nil {
		return Reply{}, err
	}
	head, ended := strings.CutSuffix(string(line), "\r\n")
	r := Reply{Head: head}
	if !ended || head == "" {
		return r, fmt.Errorf("malformed line %q", line)
	}
	if !strings.Contains("$*>%", head[:1]) || head[1:] == "-1" {
		return r, nil
	}
	length, err := strconv.Atoi(head[1:])
	if err != nil || length < 0 || length > maxLength {
		return r, fmt.Errorf("the length in %q is not from 0 to %d", head, maxLength)
	}
	if r.hasText() {
		text := make([]byte, length+2)
		if _, err := io.ReadFull(from, text); err != nil {
			return r, err
		}
		if r.Text, ended = strings.CutSuffix(string(text), "\r\n"); !ended {
			return r, fmt.Errorf("the string %.60q is longer than its head, %q, says", text, head)
		}
		return r, nil
	}
	if head[0] == '%' {
		length *= 2
	}
	for range length {
		item, err := ReadReply(from)
		if err != nil {
			return r, err
		}
		r.Items = append(r.Items, item)
	}
	return r, nil
}
