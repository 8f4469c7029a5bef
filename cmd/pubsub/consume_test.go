package main

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/servertest"
)

func shellWithDurables(t *testing.T) *shell {
	return shellAt(t, servertest.Listen(t, func(c *server.Config) {
		c.OpenStore = func(o durable.Options) (durable.Store, error) { return pebblestore.InMemory(o), nil }
	}).Addr())
}

func (r result) startsWith(prefix string) {
	r.t.Helper()
	r.stdout = r.stdout[:min(len(prefix), len(r.stdout))]
	r.prints(prefix)
}

func TestConsumeTakesUpWhereItLeftOff(t *testing.T) {
	sh := shellWithDurables(t)
	sh.run("consume", "jobs").fails(exitFailure, "jobs")
	first := sh.start("consume", "jobs", "--pattern", "a*")
	first.await(first.stderr, `attached to "jobs", which has a backlog of 0`)
	sh.run("publish", "a", "1", "-H", "k=v").prints("0\n")
	first.await(first.stdout, "delivery\t1\t1\ta\t1\tk=v\n")
	if err := first.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	first.wait().prints("")

	sh.pipe("2\n3\n4\n5\n", "publish", "a").prints("0\n")
	sh.run("consume", "jobs", "-n", "1", "-o", "json").prints(`{"type":"delivery","sequence":2,"attempt":1,"channel":"a","payload":"2"}` + "\n")
	sh.run("consume", "jobs", "-n", "2", "-o", "payload").prints("3\n4\n")
	sh.run("durables", "list").startsWith("jobs\t1\t")
}

func TestConsumeAcknowledgesNothingThatItCouldNotWrite(t *testing.T) {
	sh := shellWithDurables(t)
	sh.run("durables", "put", "jobs", "-c", "a", "--max-failures", "1").startsWith("jobs\t0\t")
	sh.run("publish", "a", "1").prints("0\n")

	cmd := sh.command("consume", "jobs")
	if err := must(cmd.StdoutPipe()).Close(); err != nil {
		t.Fatal(err)
	}
	sh.launch(cmd, bufio.NewReader(strings.NewReader("")), bufio.NewReader(must(cmd.StderrPipe()))).wait().fails(exitFailure, "write")
	sh.run("consume", "jobs", "-n", "1").prints("delivery\t1\t1\ta\t1\n")
}

func TestAConsumerThatIsReplacedExits(t *testing.T) {
	sh := shellWithDurables(t)
	old := sh.start("consume", "jobs", "-c", "a", "--consumer", "only")
	old.await(old.stderr, "attached")
	sh.start("consume", "jobs", "--consumer", "only")
	old.wait().fails(exitFailure, "only")
}

func TestDurablesArePutListedAndDeleted(t *testing.T) {
	sh := shellWithDurables(t)
	const row = "x\\u001b\t0\t0\t0\tchannel=a,b\tchannel=c\tpattern=p*\tmax-bytes=2048\tdrop-oldest\tmax-failures=3\tack-timeout=1m30s\n"
	sh.run(strings.Fields("durables put x\x1b -c a,b -c c -p p* --max-bytes 2KiB --drop-oldest --max-failures 3 --ack-timeout 90s")...).prints(row)
	sh.run("durables", "put", "y\u009b", "-c", "a", "-o", "json").prints(`{"name":"y\u009b","backlog":0,"backlog_bytes":0,"consumers":0,"channels":["a"]}` + "\n")
	sh.run("durables", "list", "x*").prints(row)
	sh.run("durables", "delete", "y\u009b").prints("")
	sh.run("durables", "list").prints(row)

	sh.run("durables", "delete", "absent").fails(exitFailure, "absent")
	sh.run("durables", "put", "z").fails(exitFailure, "needs a channel or a pattern")
	sh.run("durables", "put", "z", "-c", "caf\xe9").fails(exitFailure, "UTF-8")
}

func TestAGroupSharesMessagesAndIsListed(t *testing.T) {
	sh := newShell(t)
	sh.listen("psubscribe", "a*", "--group", "workers")
	sh.listen("psubscribe", "a*", "--group", "workers")
	sh.run("publish", "a", "hello").prints("1\n")
	for format, want := range map[string]string{
		"text": "\t1\tpattern=a*\tgroup=workers\n",
		"json": `"subscription_count":1,"subscriptions":[{"pattern":"a*","group":"workers"}]}` + "\n",
	} {
		if got := sh.run("subscribers", "-o", format); strings.Count(got.stdout, want) != 2 || strings.Count(got.stdout, "pubsub-cli/") != 2 {
			t.Errorf("subscribers printed %q, %q; want two of %q", got.stdout, got.stderr, want)
		}
	}
}
