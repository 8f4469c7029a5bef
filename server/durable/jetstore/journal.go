package jetstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natsutil"
	"github.com/pubsub/pubsub/server/durable"
)

const (
	streamPrefix  = "pubsub-durables-"
	formatKey     = "pubsub_format"
	formatVersion = "1"

	// patience bounds any wait for NATS, and outlasts the election of a leader.
	patience = 15 * time.Second
	// attemptTimeout is how long a request may go unanswered before it is repeated.
	attemptTimeout = 2 * time.Second
	retryDelay     = 50 * time.Millisecond

	// batchMessages is the most that a stock NATS takes in one atomic batch.
	batchMessages = 1000
	// partBytes is the most of a value in one JetStream message. With headers, it
	// needs a max_payload of minPayload.
	partBytes  = 496 << 10
	minPayload = 512 << 10
)

// JetStream's error codes.
const (
	codeAccountFull    jetstream.ErrorCode = 10002
	codeServerFull     jetstream.ErrorCode = 10023
	codeWrongSequence  jetstream.ErrorCode = 10071
	codeSubjectBusy    jetstream.ErrorCode = 10164
	codeIncomplete     jetstream.ErrorCode = 10176
	codeDuplicateBatch jetstream.ErrorCode = 10201
)

var (
	// errStale reports that another node changed something first.
	errStale = errors.New("another node keeps changing the durable")
	// errWritten reports a write that succeeded, at a sequence which is not known.
	errWritten = errors.New("the answer to a write was lost")
	errNoSpace = errors.New("JetStream is out of space")
)

// A journal is the stream, as a sequence of records.
type journal struct {
	js     jetstream.JetStream
	stream jetstream.Stream // never asked for Info, which would change it under its readers
	name   string
	prefix string // of every subject
	node   uint64
}

func openJournal(ctx context.Context, conn *nats.Conn, cluster string, node uint64) (*journal, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	j := &journal{js: js, name: streamPrefix + cluster, node: node}
	err = retry(ctx, func(ctx context.Context) (again bool, err error) {
		if j.stream, err = js.Stream(ctx, j.name); errors.Is(err, jetstream.ErrStreamNotFound) {
			err = natsutil.WithReplicas(func(replicas int) (err error) {
				j.stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
					Name: j.name, Subjects: []string{fmt.Sprintf("pubsub-durables.%s.%.8s.>", cluster, rand.Text())},
					Metadata: map[string]string{formatKey: formatVersion}, Replicas: replicas, Duplicates: 4 * patience,
					AllowAtomicPublish: true, AllowDirect: true, AllowMsgTTL: true, AllowRollup: true,
				})
				return err
			})
		}
		return true, err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the JetStream stream %s: %w", j.name, err)
	}
	config := j.stream.CachedInfo().Config
	if version := config.Metadata[formatKey]; version != formatVersion || len(config.Subjects) != 1 {
		return nil, fmt.Errorf("the JetStream stream %s has format version %q, and this pubsub reads only version %s",
			j.name, version, formatVersion)
	}
	if limit := conn.MaxPayload(); limit < minPayload {
		return nil, fmt.Errorf("NATS has a max_payload of %d bytes, and durables need %d", limit, minPayload)
	}
	j.prefix = strings.TrimSuffix(config.Subjects[0], ">")
	return j, nil
}

// retry calls attempt until it succeeds or says not to, for at most patience.
func retry(ctx context.Context, attempt func(context.Context) (again bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		once, cancel := context.WithTimeout(ctx, attemptTimeout)
		again, err := attempt(once)
		cancel()
		if err == nil || !again {
			return err
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return err
		}
	}
}

func (j *journal) subject(kind, key string) string {
	return j.prefix + kind + "." + key
}

// replacing returns the header of a record that is written only if the last on its
// subject has the given sequence, which is zero if there is none.
func replacing(sequence uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSubjSeqHeader: {numberKey(sequence)}}
}

// write stores all of the records or none, once however often it has to try, and
// returns the sequence of the last. [errStale] and [errNoSpace] mean none.
func (j *journal) write(ctx context.Context, records ...record) (sequence uint64, err error) {
	var msgs []*nats.Msg
	for _, r := range records {
		msgs = append(msgs, j.split(r)...)
	}
	msgs[0].Header.Set(jetstream.MsgIDHeader, rand.Text())
	inDoubt, stepwise := false, false
	err = retry(ctx, func(ctx context.Context) (again bool, err error) {
		if !j.js.Conn().IsConnected() {
			// The client would keep the write, and send it long after it was given up.
			return true, nats.ErrDisconnected
		}
		sequence, err = j.send(ctx, msgs, stepwise)
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		if !refused {
			inDoubt = inDoubt || !errors.Is(err, jetstream.ErrNoStreamResponse)
			return true, err
		}
		var verdict error
		switch refusal.ErrorCode {
		case codeDuplicateBatch:
			return false, errWritten
		case codeWrongSequence, codeSubjectBusy:
			verdict = errStale
		case codeAccountFull, codeServerFull:
			verdict = errNoSpace
		default:
			stepwise = refusal.ErrorCode == codeIncomplete
			return true, err
		}
		if inDoubt {
			return false, err // an earlier attempt may be the cause
		}
		return false, verdict
	})
	return sequence, err
}

func (j *journal) split(r record) (msgs []*nats.Msg) {
	l, subject := label{node: j.node, content: r.content}, j.subject(r.kind, r.key)
	if r.kind != chunkKind && len(r.value) <= inlineBytes {
		l.value, msgs = r.value, []*nats.Msg{nats.NewMsg(subject)}
	} else {
		for part := range slices.Chunk(r.value, partBytes) {
			msgs = append(msgs, &nats.Msg{Subject: subject, Header: nats.Header{}, Data: part})
		}
		l.parts = uint64(len(msgs))
	}
	maps.Copy(msgs[0].Header, r.header)
	msgs[len(msgs)-1].Header.Set(recordHeader, l.encode())
	return msgs
}

// send makes one attempt to publish msgs, as an atomic batch if there are several.
// Only a stepwise one, which waits for an answer to each, learns why one was refused.
func (j *journal) send(ctx context.Context, msgs []*nats.Msg, stepwise bool) (sequence uint64, err error) {
	last := msgs[len(msgs)-1]
	if len(msgs) > 1 {
		batch := rand.Text()
		last.Header.Set("Nats-Batch-Commit", "1")
		for i, msg := range msgs {
			msg.Header.Set("Nats-Batch-Id", batch)
			msg.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
			if msg == last {
				break
			}
			if err := j.stage(ctx, msg, stepwise); err != nil {
				return 0, err
			}
		}
	}
	ack, err := j.js.PublishMsg(ctx, last, jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// stage sends a message of a batch other than its last.
func (j *journal) stage(ctx context.Context, msg *nats.Msg, confirmed bool) error {
	if !confirmed {
		return j.js.Conn().PublishMsg(msg)
	}
	reply, err := j.js.Conn().RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	var answer struct{ Error *jetstream.APIError }
	if json.Unmarshal(reply.Data, &answer) == nil && answer.Error != nil { // it is empty if all is well
		return answer.Error
	}
	return nil
}

// read returns the value of a record that has parts. It is [errStale] if the
// record is gone, or has yet to reach the replica that answered.
func (j *journal) read(ctx context.Context, sequence, parts uint64) (value []byte, err error) {
	for part := range parts {
		err := retry(ctx, func(ctx context.Context) (again bool, err error) {
			msg, err := j.stream.GetMsg(ctx, sequence-parts+1+part)
			switch {
			case errors.Is(err, jetstream.ErrMsgNotFound):
				return false, errStale
			case err != nil:
				return true, err
			case value == nil:
				value = msg.Data
			default:
				value = append(value, msg.Data...)
			}
			return false, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return value, nil
}

// keys asks the stream's leader which keys have a record of the given kind.
func (j *journal) keys(ctx context.Context, kind string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	stream, err := j.js.Stream(ctx, j.name)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(j.subject(kind, "*")))
	if err != nil {
		return nil, err
	}
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, errors.New("the stream has no leader")
	}
	keys := map[string]bool{}
	for subject := range info.State.Subjects {
		keys[strings.TrimPrefix(subject, j.subject(kind, ""))] = true
	}
	return keys, nil
}

// unavailable turns what went wrong with NATS into an error of the contract.
func unavailable(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, durable.ErrUnavailable):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	// The cause is not wrapped, or a timeout would pass for the caller's own.
	return fmt.Errorf("%w: JetStream: %s", durable.ErrUnavailable, err.Error())
}
