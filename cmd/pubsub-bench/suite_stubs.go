package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pubsub/pubsub/internal/child"
)

func init() {
	register("stubs", suite{
		about: "Python and Node on generated stubs, used as the examples use them, beside each language's Redis client. " +
			"The other end is the Go client. Client CPU is that of the Python or Node process.",
		run: runStubs,
	})
}

const (
	// A script reports once in this many messages, which keeps the cost of the pipe out of its figures.
	scriptStride = 2048
	// A script is asked for this many messages at a time.
	scriptRun = 16 * scriptStride
)

// A language has a script that publishes or subscribes. Its arguments are
// "pubsub" or "redis", "publish" or "subscribe", the address, the channel, the size
// of a payload and the stride. It prints 0 when it is ready. A subscriber then checks
// each message's number and size, and prints its count after each stride. A publisher
// reads lines of two numbers, and sends the messages from the first up to the second.
type language struct {
	interpreter        *program
	script             string // from the repository's root
	stubs, redisClient string
}

const installExamples = ".ci/install-interop && make examples"

var languages = []language{
	{
		&program{
			name: "Python", places: []string{".tools/python/bin/python", "python3"}, install: installExamples,
			versionFlag: "-cimport sys; print('v' + sys.version)", // --version has no v to find it by
		},
		"examples/python/checks/benchmark.py", "grpc.aio", "redis-py, hiredis",
	},
	{
		&program{name: "Node", places: []string{"node"}, versionFlag: "--version", install: installExamples},
		"examples/node/build/checks/benchmark.js", "grpc-js, 1 MiB window", "ioredis",
	},
}

func runStubs(ctx context.Context, h *harness) error {
	var benchmarks []benchmark
	for _, l := range languages {
		add := func(name string, measure func(*trial) (sample, error)) {
			benchmarks = append(benchmarks, benchmark{
				name: l.interpreter.name + " " + name,
				systems: []system{
					{pubsubServer(), &scriptDriver{pubsubDriver{}, l, "pubsub", l.stubs}, subject},
					{redisServer(redisProgram), &scriptDriver{rueidisDriver{}, l, "redis", l.redisClient}, peer},
				},
				compared: []*metric{rate, clientCPU},
				shown:    []*metric{serverCPU},
				measure:  measure,
			})
		}
		add("subscribing", measureScriptSubscribing)
		add("batched publishing", measureScriptPublishing)
	}
	return h.run(ctx, benchmarks...)
}

// A scriptDriver pairs a script with the Go driver that plays the other end.
type scriptDriver struct {
	driver
	language
	protocol, library string
}

func (d *scriptDriver) String() string { return d.library }

// A runningScript is a script that has said that it is ready.
type runningScript struct {
	process *os.Process
	input   io.Writer
	output  *bufio.Scanner
}

func (d *scriptDriver) start(t *trial, role, address string, f *flow) (*runningScript, error) {
	interpreter, err := t.find(t.ctx, d.interpreter)
	if err != nil {
		return nil, err
	}
	script, err := filepath.Abs(d.script)
	if err != nil {
		return nil, err
	}
	command := t.command(interpreter, script, d.protocol, role, address, f.route[0], strconv.Itoa(f.payloadSize), strconv.Itoa(scriptStride))
	command.Env = append(command.Env, "PYTHONPATH="+filepath.Join(script, "../.."))
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := t.supervise(command); err != nil {
		return nil, err
	}
	running := &runningScript{command.Process, input, bufio.NewScanner(output)}
	silence := time.AfterFunc(patience, func() { t.fail(fmt.Errorf("%s was not ready in %s", d.script, patience)) })
	defer silence.Stop()
	if !running.output.Scan() {
		<-t.ctx.Done() // supervise is about to say why it ended
		return nil, context.Cause(t.ctx)
	}
	return running, nil
}

// measure times a flow, and gives the script's CPU time as the client's.
func (r *runningScript) measure(f *flow, p pace) (sample, error) {
	var before time.Duration
	var first int64
	taken, err := f.measure(func(s *source, d time.Duration) (err error) {
		first = s.sent // the last call is the timed one
		if before, err = child.CPUTime(r.process.Pid); err != nil {
			return err
		}
		return p(s, d)
	})
	if err != nil {
		return nil, err
	}
	after, err := child.CPUTime(r.process.Pid)
	taken[clientCPU] = float64(after-before) / float64(f.sources[0].sent-first)
	return taken, err
}

func measureScriptPublishing(t *trial) (sample, error) {
	f, err := oneToOne.connect(t, scriptRun)
	if err != nil {
		return nil, err
	}
	script, err := t.driver.(*scriptDriver).start(t, "publish", t.publishAddress, f)
	if err != nil {
		return nil, err
	}
	return script.measure(f, func(s *source, d time.Duration) error {
		for start := now(); now()-start < d; s.sent += scriptRun {
			// One run is asked for ahead, so that the script never waits for the harness.
			if err := s.await(s.sent - scriptRun); err != nil {
				return err
			}
			if _, err := fmt.Fprintln(script.input, s.sent, s.sent+scriptRun); err != nil {
				return err
			}
		}
		return nil
	})
}

func measureScriptSubscribing(t *trial) (sample, error) {
	unheard := oneToOne
	unheard.subscribers, unheard.audience = 0, 0
	f, err := unheard.connect(t, oneToOne.window(t.WindowMiB))
	if err != nil {
		return nil, err
	}
	script, err := t.driver.(*scriptDriver).start(t, "subscribe", t.subscribeAddress, f)
	if err != nil {
		return nil, err
	}
	// The script does a sink's checking, and its reports move the lane.
	f.stride, f.sinks = scriptStride, []*sink{f.newSink([]int64{0})}
	progress := &f.sinks[0].lanes[0]
	t.spawn(func() error {
		for script.output.Scan() {
			count, err := strconv.ParseInt(script.output.Text(), 10, 64)
			if err != nil {
				return err
			}
			progress.reached.Store(count)
			select {
			case progress.moved <- struct{}{}:
			default:
			}
		}
		return nil // supervise reports the end
	})
	return script.measure(f, (*source).saturate)
}
